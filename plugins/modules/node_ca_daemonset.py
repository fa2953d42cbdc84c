#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: node_ca_daemonset
short_description: Make every node trust private registries' CAs
version_added: 1.0.0
author: The operatorless.k8s contributors (!UNKNOWN)
description:
  - Keeps a DaemonSet, its ServiceAccount and, with O(registries), a ConfigMap.
  - On each node, a pod keeps C(HOST:PORT/operatorless_NAMESPACE_NAME.crt) in each of O(certs_dirs). It changes
    nobody else's file, and is Ready only while its files are right.
  - Where that folder would hide a node's mirrors or client certificates, the pod carries them over.
  - The module owns the DaemonSet's whole spec, and removes what others add to it.
  - With O(create_namespace), a new namespace gets the Pod Security label that C(hostPath) needs.
  - With O(owner), that object gets RV(conditions) and C(generations) in its status.
options:
  name:
    description: The name of the DaemonSet and of its ServiceAccount.
    type: str
    default: node-ca
  image:
    description: An image with a POSIX shell, awk, and BusyBox's or GNU's tools, which nodes can pull without these CAs.
    type: str
    default: docker.io/library/busybox:1.37.0
  registries:
    description:
      - Maps each registry's C(HOST) or C(HOST:PORT) to its CA certificates, as PEM text.
      - "In the place of that text, C({ca_from: NAMESPACE/NAME}) follows a CA of
        M(operatorless.k8s.certificate_authority), through its rotations too."
      - Without it, O(config_map) is someone else's, with C(..) for the colon in its keys.
    type: dict
  config_map:
    description: The name of the ConfigMap that holds the CAs.
    type: str
    default: image-registry-certificates
  certs_dirs:
    description:
      - The folders on the node that the container runtime reads, in the order in which it tries them.
      - Files in a folder dropped from here stay.
    type: list
    elements: str
    default: [/etc/containerd/certs.d, /etc/docker/certs.d]
  privileged:
    description: Run privileged, as SELinux and OpenShift need.
    type: bool
    default: false
  node_selector:
    description: The labels of the nodes to run on. Files on a node that no longer matches stay.
    type: dict
    default: {kubernetes.io/os: linux}
  tolerations:
    description: The pods' tolerations.
    type: list
    elements: dict
    default: [{operator: Exists}]
  host_network:
    description: Use the node's network, so that the pods start before the network plugin.
    type: bool
    default: true
  priority_class:
    description: The pods' priority class. Empty for none.
    type: str
    default: system-cluster-critical
  wait:
    description: Wait until every node has the CAs, and warn of nodes whose C(hosts.toml) leaves them out.
    type: bool
    default: false
  wait_timeout:
    description: Seconds to wait. After that the task fails, and names the nodes and the cause.
    type: float
    default: 300
  state:
    description: V(absent) waits until the nodes have withdrawn the trust, and only then deletes the objects.
    type: str
    choices: [present, absent]
    default: present
seealso:
  - ref: ansible_collections.operatorless.k8s.docsite.guides_registry-trust
    description: The guide C(docs/guides/registry-trust.md).
  - module: operatorless.k8s.certificate_authority
extends_documentation_fragment:
  - operatorless.k8s._attributes
  - operatorless.k8s._each
  - operatorless.k8s.connection
  - operatorless.k8s.common
  - operatorless.k8s._each.namespace
"""

EXAMPLES = r"""
- name: Trust the company's registry on every node
  operatorless.k8s.node_ca_daemonset:
    namespace: node-ca
    create_namespace: true
    registries:
      registry.example.org:5000: "{{ lookup('ansible.builtin.file', 'registry-ca.crt') }}"
    wait: true

- name: Withdraw that trust
  operatorless.k8s.node_ca_daemonset:
    namespace: node-ca
    state: absent
"""

RETURN = r"""
generation:
  description: The DaemonSet's generation. Null if there is no DaemonSet.
  returned: success
  type: int
rollout:
  description: How many pods are C(desired), C(ready) and C(updated).
  returned: success
  type: dict
  sample: {desired: 3, ready: 3, updated: 3}
resources:
  description:
    - Each object's C(api_version), C(kind), C(namespace), C(name) and C(action), with C(error) where it failed.
    - The action is V(created), V(updated), V(recreated), V(deleted), V(unchanged), V(kept) or V(failed).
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
  description: The Kubernetes-style conditions C(NodeCADaemonAvailable), C(NodeCADaemonProgressing) and
    C(NodeCADaemonControllerDegraded).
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

from ..module_utils._features.node_ca_daemonset import FEATURE
from ..module_utils._run.module import run_feature


def main() -> None:
    run_feature(FEATURE)


if __name__ == "__main__":
    main()
