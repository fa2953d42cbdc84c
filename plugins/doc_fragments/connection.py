"""The options that choose a cluster. Modules built on reconcile.py may extend this."""

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
requirements:
  - python >= 3.9
  - cryptography >= 42
  - kubernetes >= 28.1
  - PyYAML >= 5.4.1
  - urllib3 >= 1.26
options:
  kubeconfig:
    description:
      - A kubeconfig's path, a list of paths to merge as kubectl does, or the kubeconfig itself.
      - A task that sets this takes no host or credentials from the environment.
      - Without it or O(host), the cluster comes from the C(K8S_AUTH_*) variables, else from E(KUBECONFIG) or
        C(~/.kube/config), else from the pod's service account.
      - Each connection option has such a variable, in its aliases' spellings too. This one's is
        E(K8S_AUTH_KUBECONFIG).
    type: raw
  context:
    description: The kubeconfig's context, instead of its current one.
    type: str
  host:
    description: The URL of the API server.
    type: str
  api_key:
    description: A bearer token.
    type: str
  ca_cert:
    description: The path of the CA certificates that the API server's certificate must chain to.
    type: path
    aliases: [ssl_ca_cert]
  client_cert:
    description: The path of a client certificate.
    type: path
    aliases: [cert_file]
  client_key:
    description: The path of the client certificate's key.
    type: path
    aliases: [key_file]
  validate_certs:
    description: Whether to verify the API server's certificate. It is verified unless the kubeconfig says otherwise.
    type: bool
    aliases: [verify_ssl]
  plain_http:
    description:
      - Allows a server with C(http://), to which tokens and Secrets travel in clear.
      - It is not needed where the server and any proxy are on loopback.
    type: bool
    version_added: 2.0.0
  proxy:
    description: The URL of an HTTP proxy. The default is the kubeconfig's C(proxy-url), else E(HTTPS_PROXY).
    type: str
  no_proxy:
    description: Hosts, domains and networks to reach without the proxy, separated by commas.
    type: str
  impersonate_user:
    description: The user to act as.
    type: str
  impersonate_groups:
    description: The groups to act as. Needs O(impersonate_user).
    type: list
    elements: str
  request_timeout:
    description:
      - Seconds to wait for an answer to one request.
      - An exec plugin or an OIDC issuer gets this or O(retry_timeout), whichever is longer.
    type: float
    default: 30
  retry_timeout:
    description: Seconds to keep retrying a request through an outage. Permanent errors fail at once.
    type: float
    default: 60
"""
