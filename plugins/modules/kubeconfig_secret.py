#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: kubeconfig_secret
short_description: Keep a kubeconfig Secret, with a token that renews itself or with a client certificate
version_added: 1.0.0
author: The operatorless.k8s contributors (!UNKNOWN)
description:
  - Keeps the Secret C(NAME-kubeconfig). With O(service_account), it makes an account in the target cluster, and gets a
    token for it.
  - Otherwise it takes a certificate Secret with the keys C(ca), C(crt) and C(key), or C(ca.crt), C(tls.crt) and
    C(tls.key).
  - A certificate that is missing, expired or does not match its key never costs you the working kubeconfig.
  - Kubeconfigs are compared by meaning, not by bytes.
options:
  name:
    description:
      - The ID of the cluster that the kubeconfig is for.
      - Required, here or in the entries of O(each).
    type: str
  namespace:
    description: The Secret's namespace. The default is O(name).
    type: str
  server:
    description:
      - That cluster's API server, as a host or an https URL.
      - With O(service_account), the default is its connection's. Otherwise required, unless O(state=absent).
    type: str
  server_ca:
    description: With O(service_account), the CA of O(server) as PEM text. The default is that of its connection.
    type: str
    version_added: 1.1.0
  server_proxy:
    description: The proxy through which its user reaches the cluster, as an C(http), C(https) or C(socks5) URL.
    type: str
    version_added: 1.2.0
  service_account:
    description:
      - The account to make in the target cluster, in the place of O(cert_secret).
      - One that this module did not create needs O(take_over), and is never deleted.
      - O(create_namespace) covers its namespaces too.
    type: dict
    version_added: 1.1.0
    suboptions:
      connection:
        description:
          - The connection options of an admin of the target cluster. C({}) is the task's own cluster.
          - It takes no credential from the task or from C(K8S_AUTH_*), and is withheld from logs.
        type: dict
        required: true
      name:
        description:
          - The account's name. The default is O(secret_name) or else O(name).
          - Items that share an account get each other's rights. So they must grant the same, or give this name.
        type: str
      namespace: {description: The account's namespace in the target. The default is O(namespace)., type: str}
      cluster_role: {description: The ClusterRole to bind to it., type: str}
      namespaces:
        description: Where to bind the role. One that is dropped loses its binding, and an empty list binds nothing.
        type: list
        elements: str
      cluster_wide: {description: Bind the role everywhere instead., type: bool, default: false}
      days:
        description: How long the token lasts. It is renewed when a third of what the server has granted is left.
        type: float
        default: 90
      expires: {description: V(false) gives a token that lasts until it is revoked., type: bool, default: true}
      rotation:
        description: A higher number stores a new token, and then revokes this item's earlier ones.
        type: int
        default: 0
  organization:
    description: The value of the label C(giantswarm.io/organization), with O(format=giantswarm).
    type: str
  secret_name:
    description: The Secret's name, instead of C(NAME-kubeconfig).
    type: str
  cert_secret:
    description: Where the certificate is. The default is C(NAME-app-operator-api) in O(namespace).
    type: dict
    suboptions:
      name: {description: The certificate Secret's name., type: str}
      selector:
        description: Its labels instead, as a mapping or as a label selector. Several matches fail the task.
        type: raw
      namespace: {description: Its namespace. The default is O(namespace)., type: str}
  cert_timeout:
    description: Seconds to wait for the certificate Secret to appear. Check mode does not wait.
    type: float
    default: 5
  on_missing_cert:
    description: Whether a certificate that does not appear in time fails the task, or only draws a warning.
    type: str
    choices: [fail, pending]
    default: fail
  expiry_warning_days:
    description: Warn if the certificate or its CA expires within this many days.
    type: int
    default: 30
  format:
    description: Who reads the Secret. Changing to a format with another Secret type recreates the Secret.
    type: str
    choices:
      giantswarm: A kubeconfig under C(kubeConfig).
      cluster_api: A kubeconfig under C(value), with Cluster API's type and label.
      flux: A kubeconfig under C(value).
      argocd: Argo CD's C(name), C(server) and C(config), with its label.
    default: giantswarm
  state:
    description:
      - V(absent) revokes the access of O(service_account), and deletes the Secret. So does an O(owner)
        that is being deleted.
      - A Secret that Cluster API's KubeadmControlPlane has adopted stays, with a warning.
    type: str
    choices: [present, absent]
    default: present
seealso:
  - ref: ansible_collections.operatorless.k8s.docsite.guides_kubeconfigs
    description: The guide C(docs/guides/kubeconfigs.md).
  - module: operatorless.k8s.certificate_authority
extends_documentation_fragment:
  - operatorless.k8s._attributes
  - operatorless.k8s._each
  - operatorless.k8s.connection
  - operatorless.k8s.common
  - operatorless.k8s._secrets.rotate_before
  - operatorless.k8s._secrets.reveal
"""

EXAMPLES = r"""
- name: Give Flux a kubeconfig that may edit one namespace of this cluster
  operatorless.k8s.kubeconfig_secret:
    name: deployer
    namespace: flux-system
    create_namespace: true
    format: flux
    service_account:
      connection: {}
      cluster_role: edit
      namespaces: [shop]

- name: Publish a workload cluster's kubeconfig once its certificate is issued
  operatorless.k8s.kubeconfig_secret:
    name: w7utg
    create_namespace: true
    server: api.w7utg.example.org
    organization: acme
    on_missing_cert: pending

- name: Register the same cluster with Argo CD
  operatorless.k8s.kubeconfig_secret:
    name: w7utg
    namespace: argocd
    create_namespace: true
    server: api.w7utg.example.org
    format: argocd
    cert_secret:
      namespace: w7utg
      selector: {giantswarm.io/certificate: app-operator-api}
    cert_timeout: 0
    on_missing_cert: pending
"""

RETURN = r"""
pending:
  description: Whether the certificate did not appear in time.
  returned: success, or when pending
  type: bool
not_after:
  description: When the token expires, or the certificate or its CA. Null if there is none, or it lasts.
  returned: success
  type: str
  sample: "2031-05-01T12:00:00Z"
expiring:
  description: Whether that is within O(expiry_warning_days), or for a token, whether its renewal is overdue.
  returned: success
  type: bool
credential:
  description: What the kubeconfig logs in with.
  returned: success
  type: str
  choices: [certificate, token]
  version_added: 1.1.0
revealed:
  description: The Secret's data, such as the kubeconfig under C(value). Empty if the task has none to store.
  returned: when O(reveal=true)
  type: dict
  version_added: 1.1.0
resources:
  description:
    - Each object's C(api_version), C(kind), C(namespace), C(name) and C(action), with C(error) where it failed.
    - The action is V(created), V(updated), V(recreated), V(deleted), V(unchanged), V(kept) or V(failed).
    - A Secret that a teardown was to delete, and that a guard has kept, also has the C(reason).
    - An object in the target of O(service_account) has that cluster's URL as C(cluster).
  returned: always
  type: list
  elements: dict
differences:
  description: The paths of the fields that changed, for each updated object.
  returned: always
  type: dict
effects:
  description: Each deletion, recreation, rotation, restart and Job, with its C(effect), C(object) and C(reason).
  returned: if there is any
  type: list
  elements: dict
  version_added: 2.0.0
minor_changes:
  description: The updated objects that are records, or in which only version labels and hashes have changed.
  returned: if there is any
  type: list
  elements: str
  version_added: 2.0.0
conditions:
  description: The Kubernetes-style condition C(Ready).
  returned: always
  type: list
  elements: dict
results:
  description: One result like this for each entry of O(each), in order.
  returned: with O(each), in the place of the other values
  type: list
  elements: dict
  version_added: 1.1.0
cluster:
  description: The URL of the API server.
  returned: always
  type: str
"""

from ..module_utils._features.kubeconfig_secret.feature import FEATURE
from ..module_utils._run.module import run_feature


def main() -> None:
    run_feature(FEATURE)


if __name__ == "__main__":
    main()
