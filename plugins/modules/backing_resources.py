#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: backing_resources
short_description: Apply manifests, and an installer's account, as one set
version_added: 1.0.0
author: The operatorless.k8s contributors (!UNKNOWN)
description:
  - Applies objects of any kind with server-side apply, in stages. CRDs and namespaces go first, and webhooks last.
  - Edits to declared fields are repaired, and fields that are dropped from a manifest are removed.
  - It goes on past errors, and then fails once, with a line for each.
  - An object that the set created, or took over whole from C(kubectl apply), C(kubernetes.core) or O(take_over_from),
    is its own. Any other is borrowed, and loses only what the set added when it leaves the set.
  - Namespaces, CRDs, volumes, claims, and Secrets with keys that the set did not declare are never deleted.
  - With O(owner), that object gets RV(conditions) in its status.
options:
  name:
    description:
      - Names the set. Tasks without a name are one set.
      - Different sets can declare different fields of one object.
    type: str
  namespace:
    description: The namespace of the objects that need one and have none.
    type: str
  installer_role:
    description:
      - Adds the ServiceAccount C(installer-sa), and the ClusterRoleBinding
        C(system:openshift:operator:NAMESPACE-installer), which gives it this ClusterRole.
    type: str
  manifests:
    description: A list of objects, or of YAML or JSON texts.
    type: raw
  src:
    description:
      - A list of files or folders on the controller. They are looked for as M(ansible.builtin.template) does, and then
        under the variable C(operatorless_project_dir), which defaults to where the command ran.
      - A folder stands for the C(.yml), C(.yaml), C(.json) and C(.j2) files in and below it, apart from hidden ones.
      - A folder with a kustomization is built with C(kustomize) or C(kubectl), which must be on the PATH.
      - C(.j2) files are rendered with the variables of M(ansible.builtin.template), O(template_vars) and
        C(target_namespace).
      - Files may be encrypted with Ansible Vault.
    type: raw
  template_vars:
    description: More variables for the templates in O(src).
    type: dict
  chart:
    description:
      - A Helm chart, as one more source of the set. It needs O(name) and O(namespace).
      - Each install or upgrade is a revision of a Helm release, so C(helm history) and C(helm rollback) work.
      - It is rendered only when the chart or its values change. That needs C(helm) 3.17 or newer where the module runs.
        Other runs apply the newest revision.
    type: dict
    version_added: 1.2.0
    suboptions:
      ref:
        description:
          - A folder or an archive, found as O(src) is; an C(oci://) or C(https://) address; or a name in O(chart.repo).
        type: str
        required: true
      repo: {description: A repository's URL. Helm's own logins apply., type: str}
      version:
        description:
          - The exact version. It is required with O(chart.repo), or an C(oci://) address with no tag.
          - With neither, and a name as O(chart.ref), the task can only adopt and repair a release of that version.
        type: str
      plain_http: {description: Reach an OCI registry without TLS., type: bool, default: false}
      values_files:
        description: A list of files, as for C(helm -f). They are found, rendered and decrypted as those of O(src) are.
        type: raw
      values: {description: Values that win over those of the files., type: dict}
      values_from:
        description: Values from Secrets, as text. They win over all others, and a change of one is an upgrade.
        type: list
        elements: dict
        default: []
        suboptions:
          name: {description: The Secret., type: str, required: true}
          namespace: {description: Its namespace. The default is the task's., type: str}
          key: {description: The key in its data., type: str, required: true}
          path: {description: "A JSON Pointer into the values, such as V(/auth/password).", type: str, required: true}
      release: {description: The name of the Helm release. The default is O(name)., type: str}
      on_random:
        description:
          - What an upgrade does if the chart draws a value of an existing Secret anew at each render.
          - V(fail) stops before any write, V(keep) keeps all that is random as it was, and V(renew) takes the new.
        type: str
        choices: [fail, keep, renew]
        default: fail
      on_failure:
        description:
          - What happens after a hook, an apply or the wait has failed. The task fails either way.
          - V(rollback) returns to the last deployed revision, unless that has a password which was since retired.
        type: str
        choices: [stop, rollback]
        default: stop
        version_added: 2.0.0
      crds:
        description:
          - V(auto) creates the missing CRDs of C(crds/). It upgrades a CRD only if that loses no version and no field.
          - V(skip) leaves C(crds/) out. V(replace) takes the chart's CRDs, whatever their objects lose by it.
        type: str
        choices: [auto, skip, replace]
        default: auto
        version_added: 2.0.0
      hooks:
        description: Run the chart's hooks. V(false) is as C(helm --no-hooks).
        type: bool
        default: true
        version_added: 2.0.0
      patches:
        description:
          - Changes to what the chart renders. One that matches no object is an error.
          - They need the Python library C(jsonpatch) where the module runs.
        type: list
        elements: dict
        default: []
        version_added: 2.0.0
        suboptions:
          target:
            description: The objects to change.
            type: dict
            required: true
            suboptions:
              kind: {description: Their kind., type: str, required: true}
              name: {description: The name of one. The default is all of that kind., type: str}
          patch:
            description: "The operations of a JSON Patch, such as C({op: remove, path: /spec/replicas})."
            type: list
            elements: dict
            required: true
  delete_hooks:
    description: When a set with O(chart) is removed, run the chart's delete hooks. They may delete anything.
    type: bool
    default: true
    version_added: 2.0.0
  delete_secrets:
    description:
      - When a set with O(chart) is removed, delete the chart's Secrets too. They may hold the only copy of a password.
    type: bool
    default: false
    version_added: 1.2.0
  prune:
    description:
      - Withdraw from the objects that the set once declared and no longer does, if nothing has failed. See O(state).
      - With O(wait) or O(wait_for), that happens only after the wait has succeeded.
      - Needs O(name) and O(namespace). The set becomes an ApplySet, whose parent is the ConfigMap C(NAME-applyset).
      - With O(chart), the default is V(true).
    type: bool
    default: false
  recreate:
    description:
      - Delete an own object and create it again if an immutable field has changed, once the server accepts the new one.
      - A binding whose C(roleRef) has changed is always recreated.
    type: bool
    default: false
  patch:
    description:
      - The manifests are fragments of objects that exist. Nothing is created, taken over or deleted, and
        O(state=absent) means V(withdrawn).
      - A missing object is an error, or in check mode a warning.
    type: bool
    default: false
    version_added: 1.1.0
  append:
    description:
      - With O(patch), what to do with a list that Kubernetes does not merge, such as an account's C(imagePullSecrets).
      - V(true) adds the manifests' entries to it, and only those are withdrawn. V(false) replaces the list.
      - Without this option, a patch that would drop others' entries fails.
    type: bool
    version_added: 1.2.0
  take_over_from:
    description:
      - More field managers to succeed, as C(kubectl apply) is succeeded. Where a manifest restates their work, what
        they set and it does not is removed.
      - Helm's is V(helm), and that of another set is V(operatorless/NAME).
    type: list
    elements: str
    default: []
    version_added: 1.1.0
  ignore:
    description: Fields that are set when the object is created, and then left to others.
    type: list
    elements: dict
    default: []
    version_added: 1.1.0
    suboptions:
      kind: {description: The kind of the objects., type: str, required: true}
      name: {description: The object's name. The default is every object of that kind., type: str}
      fields:
        description: JSON Pointers into the manifest, such as V(/spec/replicas).
        type: list
        elements: str
        required: true
  run_jobs_once:
    description:
      - A Job that has completed is not created again after its TTL, until its manifest changes. A finished Job whose
        manifest has changed is replaced.
      - The runs are recorded in the ConfigMap C(NAME-job-runs) in the Job's namespace.
    type: bool
    default: false
    version_added: 1.1.0
  restart_on_change:
    description:
      - Keep a checksum of each Secret and ConfigMap that a Deployment, StatefulSet or DaemonSet refers to in its pod
        template, so that it rolls once when one of them changes. C(imagePullSecrets) do not count.
      - A workload, or a new Job, that needs one which does not exist is not applied, and the task fails. In check
        mode that is a warning.
      - Turning it on restarts only pods that are older than what they read. Turning it off may roll a workload once.
    type: bool
    default: false
    version_added: 1.1.0
  wait_for:
    description:
      - What ready means for some of the objects. They are awaited even without O(wait).
      - Each entry has either O(wait_for[].condition) or O(wait_for[].path).
    type: list
    elements: dict
    default: []
    version_added: 1.1.0
    suboptions:
      kind: {description: The kind of the objects., type: str, required: true}
      name: {description: The object's name. The default is every object of that kind., type: str}
      condition: {description: The type of a condition that must be true for the present generation., type: str}
      path: {description: "A JSON Pointer, such as V(/status/phase).", type: str}
      value: {description: The value that the path must lead to. The default is any that is not empty., type: raw}
  wait:
    description: Wait until the objects are ready, or if they are removed, gone. A Job is ready when it is complete.
    type: bool
    default: false
  wait_timeout:
    description:
      - Seconds to wait. After that the task fails, and says what is not ready and why.
      - It also limits the wait between stages, for a CRD to be established or a deleted object to go.
    type: float
    default: 300
  management_state:
    description:
      - V(Unmanaged) and V(Removed) touch nothing. Every other state applies.
      - The default is the C(spec.managementState) of O(owner), else V(Managed).
    type: str
  state:
    description:
      - V(withdrawn) deletes the set's own objects, and takes what the set added out of borrowed ones. It spares an
        object with the annotation C(operatorless.k8s/keep) set to V(true), or C(helm.sh/resource-policy) to V(keep).
        It was added in 1.1.0.
      - V(absent) deletes the objects that the manifests name, whoever made them. With O(chart) it means V(withdrawn).
      - With O(prune), both withdraw from the set's other members.
    type: str
    choices: [present, absent, withdrawn]
    default: present
seealso:
  - ref: ansible_collections.operatorless.k8s.docsite.guides_workloads
    description: The guide C(docs/guides/workloads.md).
  - ref: ansible_collections.operatorless.k8s.docsite.guides_charts
    description: The guide C(docs/guides/charts.md).
  - module: operatorless.k8s.generated_secret
  - module: operatorless.k8s.certificate_authority
extends_documentation_fragment:
  - operatorless.k8s._attributes
  - operatorless.k8s._each
  - operatorless.k8s.connection
  - operatorless.k8s.common
"""

EXAMPLES = r"""
- name: Give the installer its account
  operatorless.k8s.backing_resources:
    namespace: shop
    create_namespace: true
    installer_role: edit

- name: Apply the shop's manifests, and delete those that were dropped
  operatorless.k8s.backing_resources:
    name: shop
    namespace: shop
    src: [manifests]
    manifests:
      - apiVersion: v1
        kind: ConfigMap
        metadata: {name: opening-hours}
        data: {monday: "9-17"}
    prune: true
    wait: true
"""

RETURN = r"""
management_state:
  description: The state that the task acted on.
  returned: success
  type: str
revision:
  description: The number of the Helm release's newest revision.
  returned: with O(chart), when it is applied
  type: int
  version_added: 2.0.0
not_reached:
  description: Which entry of those in O(after) did not succeed.
  returned: if the entry was not run for that reason
  type: str
  version_added: 1.2.0
held_back:
  description:
    - Each C(workload) whose own strategy keeps C(pods) on an old Secret or ConfigMap, with a C(message) that says why.
  returned: when there is one
  type: list
  elements: dict
  version_added: 1.2.0
tls_secrets:
  description: Each C(secret) of the type C(kubernetes.io/tls), with its certificate's C(not_after) and C(expiring).
  returned: when there is one
  type: list
  elements: dict
  version_added: 1.2.0
expiring:
  description: Whether one of RV(tls_secrets) ends within 30 days.
  returned: with RV(tls_secrets)
  type: bool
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
chart_versions:
  description: The chart's version before, or null for an install, and the one after.
  returned: when a chart gets a new revision
  type: list
  elements: raw
  version_added: 2.0.0
minor_changes:
  description: The updated objects that are records, or in which only version labels and hashes have changed.
  returned: if there is any
  type: list
  elements: str
  version_added: 2.0.0
conditions:
  description: The Kubernetes-style condition C(BackingResourceControllerDegraded). None if the set is not managed.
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

from ..module_utils._features.backing_resources.feature import FEATURE
from ..module_utils._run.module import run_feature


def main() -> None:
    run_feature(FEATURE)


if __name__ == "__main__":
    main()
