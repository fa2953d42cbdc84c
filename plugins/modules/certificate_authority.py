#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: certificate_authority
short_description: Keep a private CA and its certificates, and rotate it without breaking a connection
version_added: 1.1.0
author: The operatorless.k8s contributors (!UNKNOWN)
description:
  - Keeps the CA in the Secret O(name), the CAs to trust in the ConfigMaps C(NAME-bundle), and each certificate in a
    Secret with C(tls.crt), C(tls.key) and C(ca.crt).
  - A certificate is issued again, with a new key, when a third of its life is left, when its names, usages or
    lifetime differ from its request, or when it does not verify.
    Nothing is renewed between runs.
  - A Secret that holds another issuer's certificate needs O(take_over). Its pair is first saved in C(NAME-replaced).
  - A CA that is gone is lost if O(fingerprint), a bundle, a certificate, a copy or a follower remains. The task
    then fails until it is restored. It also fails for a CA that is older than those objects show.
  - A certificate that the CA's chain forbids is not issued.
  - O(create_namespace) covers the namespaces of the bundles and the certificates too.
options:
  name:
    description:
      - The name of the CA's Secret. A CA that is there already is kept, whoever made it.
      - Required, here or in the entries of O(each).
    type: str
  common_name:
    description: The common name of a new CA. The default is O(name).
    type: str
  days:
    description: How long a new CA lasts. A change takes effect with the next O(rotation).
    type: int
    default: 3650
  algorithm:
    description: The key of a new CA. A change takes effect with the next O(rotation).
    type: str
    choices: [ecdsa-p256, ecdsa-p384, rsa-2048, rsa-3072, rsa-4096, ed25519]
    default: ecdsa-p256
  bundle_namespaces:
    description: The namespaces that get a bundle besides O(namespace).
    type: list
    elements: str
    default: []
  truststore:
    description:
      - Add C(truststore.p12), with the password V(changeit), to each bundle. It needs cryptography 45 or newer.
    type: bool
    default: false
    version_added: 1.2.0
  cluster_domain:
    description: The end of the longest DNS name of each Service.
    type: str
    default: cluster.local
    version_added: 1.2.0
  certificates:
    description: The certificates to issue. One that is dropped from here stays as it is.
    type: list
    elements: dict
    default: []
    suboptions:
      name: {description: The name of its Secret., type: str, required: true}
      namespace: {description: The namespace of its Secret. The default is the CA's., type: str}
      services:
        description: Services of its namespace. Each stands for its four DNS names, up to C(svc.cluster.local).
        type: list
        elements: str
        default: []
      headless_services:
        description: As O(certificates[].services), and also the names of their pods, as wildcards.
        type: list
        elements: str
        default: []
        version_added: 1.2.0
      dns_names: {description: DNS names. Each may begin with C(*.)., type: list, elements: str, default: []}
      ip_addresses: {description: IPv4 and IPv6 addresses., type: list, elements: str, default: []}
      uris: {description: URIs such as SPIFFE IDs., type: list, elements: str, default: []}
      common_name: {description: At most 64 bytes. The default is its name., type: str}
      organizations: {description: The subject's organizations., type: list, elements: str, default: []}
      subject:
        description: More of its subject.
        type: dict
        version_added: 1.2.0
        suboptions:
          countries: {description: Codes of two capital letters., type: list, elements: str, default: []}
          provinces: {description: States or provinces., type: list, elements: str, default: []}
          localities: {description: Towns., type: list, elements: str, default: []}
          organizational_units: {description: Units of the organization., type: list, elements: str, default: []}
      usages:
        description: What it may be used for.
        type: list
        elements: str
        choices: [server, client]
        default: [server]
      days: {description: How long it lasts. It never outlasts its CA., type: int, default: 365}
      algorithm:
        description: Its key. The default is V(ecdsa-p256), and any for a key that someone else has made.
        type: str
        choices: [ecdsa-p256, ecdsa-p384, rsa-2048, rsa-3072, rsa-4096, ed25519]
      renew_before:
        description: How many days before its end it is renewed. The default is a third of its life.
        type: int
        version_added: 1.2.0
      key_encoding:
        description:
          - V(traditional) is PKCS#1 for RSA, and SEC1 for ECDSA. A change keeps the key.
          - Without it, our keys are V(pkcs8), and someone else's stays as it is.
        type: str
        choices: [pkcs8, traditional]
        version_added: 1.2.0
      formats:
        description:
          - V(pkcs12) adds C(keystore.p12), C(truststore.p12) and C(keystore.password), with cryptography 45 or newer.
          - V(combined) adds C(tls-combined.pem), which is the key and then the chain.
        type: list
        elements: str
        choices: [pkcs12, combined]
        default: []
        version_added: 1.2.0
      keystore_password:
        description: The password of both stores. The default is generated once, and this never replaces that one.
        type: str
        version_added: 1.2.0
      restart:
        description: Workloads of its namespace that roll when its Secret changes. The role C(workloads) needs no entry.
        type: list
        elements: dict
        default: []
        suboptions:
          kind:
            description: The workload's kind.
            type: str
            required: true
            choices: [DaemonSet, Deployment, StatefulSet]
          name: {description: The workload's name., type: str, required: true}
  rotation:
    description: The CA is replaced once when this is higher than the number recorded on its Secret.
    type: int
    default: 0
  rotate_until:
    description:
      - The last stage of a rotation to run.
      - With V(trust) the bundles hold both CAs, with V(sign) the certificates come from the new one, and with V(retire)
        the old one leaves.
    type: str
    choices: [trust, sign, retire]
    default: trust
  settle:
    description:
      - A running pod that started with the old certificate or bundle, and that is not ours to roll, holds the stage
        until it is gone. With this option it does so only for that many seconds, for pods that reload their files.
      - The task does not sleep. It names the pods, and a later run goes on.
    type: int
  wait_timeout:
    description: The seconds to wait for a stage's workloads to roll. After that, the stage is held.
    type: float
    default: 300
  external:
    description: The CA is someone else's, perhaps an intermediate, and is only read.
    type: bool
    default: false
  issuer:
    description:
      - Issue from the CA that another task keeps, and follow its rotations. O(name) then names only the bundles.
      - The task records in the Secret C(NAME-followers) beside the CA which stage has reached all its bundles and pods.
        The CA's next stage waits for that.
      - The CA's key is read, and never stored. A CA in another cluster is awaited for O(wait_timeout).
    type: dict
    version_added: 1.2.0
    suboptions:
      connection:
        description:
          - The connection options for the CA's cluster. The default is the task's own.
          - It takes no credential from the task or from C(K8S_AUTH_*), and is withheld from logs.
        type: dict
      name: {description: The name of the CA's Secret. The default is O(name)., type: str}
      namespace: {description: Its namespace. The default is O(namespace)., type: str}
  fingerprint:
    description:
      - The SHA-256 of the CA's certificate, or of one in its chain. Any other CA is refused.
      - A rotation stops before V(retire) until this is the new CA's.
    type: str
  state:
    description:
      - V(absent) deletes the certificates and bundles that the task names, and then the CA, unless it is external.
      - With O(issuer), it takes the task out of the CA's followers. A CA that has followers stays, and the task fails.
      - A CA that this module has never written to needs O(take_over).
    type: str
    choices: [present, absent]
    default: present
seealso:
  - ref: ansible_collections.operatorless.k8s.docsite.guides_certificates
    description: The guide C(docs/guides/certificates.md).
  - ref: ansible_collections.operatorless.k8s.docsite.guides_fleet
    description: The guide C(docs/guides/fleet.md).
  - module: operatorless.k8s.generated_secret
  - module: operatorless.k8s.node_ca_daemonset
extends_documentation_fragment:
  - operatorless.k8s._attributes
  - operatorless.k8s._each
  - operatorless.k8s.connection
  - operatorless.k8s.common
  - operatorless.k8s._secrets.rotate_before
  - operatorless.k8s._each.namespace
"""

EXAMPLES = r"""
- name: Issue a server's and a client's certificate
  operatorless.k8s.certificate_authority:
    name: internal
    namespace: pki
    create_namespace: true
    certificates: &certificates
      - {name: api-tls, namespace: orders, services: [api]}
      - {name: billing-tls, namespace: billing, usages: [client]}

- name: Replace the CA, from start to end
  operatorless.k8s.certificate_authority:
    name: internal
    namespace: pki
    certificates: *certificates
    rotation: 1
    rotate_until: retire
"""

RETURN = r"""
fingerprint:
  description: The SHA-256 of the CA that signs now. Null where check mode would generate it.
  returned: when the CA is present
  type: str
next_fingerprint:
  description: That of the CA which will sign after the stage V(trust). Otherwise null.
  returned: when the CA is present
  type: str
not_after:
  description: When the CA that signs now expires.
  returned: when the CA is present
  type: str
expiring:
  description: Whether that CA has a third of its life left, or less.
  returned: when the CA is present
  type: bool
bundle:
  description: The CAs to trust, as PEM, for clients outside the cluster.
  returned: when the CA is present
  type: str
rotation:
  description: The number of the rotation that is under way, or else of the last.
  returned: when the CA is present
  type: int
stage:
  description: V(trust), V(sign) or V(retire) while a rotation is under way. Otherwise null.
  returned: when the CA is present
  type: str
pending:
  description: Whether a rotation is under way.
  returned: when the CA is present
  type: bool
next_step:
  description: What the rotation is waiting for. Otherwise null.
  returned: when the CA is present
  type: str
certificates:
  description:
    - Each one's C(name), C(namespace), C(fingerprint) and C(not_after).
    - Also whether this run has C(issued) it, and then the earlier one's end as C(replaced_not_after).
    - The C(reason) why it was issued is V(missing), V(damaged) or V(due), or what differed, which is V(issuer),
      V(chain), V(subject), V(algorithm), V(names_or_usages), V(days) or V(not_yet_valid).
  returned: when the CA is present
  type: list
  elements: dict
held_back:
  description:
    - Each C(workload) whose own strategy keeps C(pods) on an old Secret or ConfigMap, with a C(message) that says why.
  returned: when there is one
  type: list
  elements: dict
  version_added: 1.2.0
resources:
  description:
    - Each object's C(api_version), C(kind), C(namespace), C(name) and C(action), with C(error) where it failed.
    - The action is V(created), V(updated), V(recreated), V(deleted), V(unchanged), V(kept) or V(failed).
    - A Secret that a teardown was to delete, and that a guard has kept, also has the C(reason).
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
  description: The Kubernetes-style condition C(Ready), which is false until a rotation has ended.
  returned: always
  type: list
  elements: dict
results:
  description: One result like this for each entry of O(each), in order.
  returned: with O(each), in the place of the other values
  type: list
  elements: dict
cluster:
  description: The URL of the API server.
  returned: always
  type: str
"""

from ..module_utils._features.certificate_authority.feature import FEATURE
from ..module_utils._run.module import run_feature


def main() -> None:
    run_feature(FEATURE)


if __name__ == "__main__":
    main()
