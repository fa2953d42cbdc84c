#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: generated_secret
short_description: Generate a Secret's values once, and keep them
version_added: 1.0.0
author: The operatorless.k8s contributors (!UNKNOWN)
description:
  - Keeps a Secret of generated, literal, derived and copied values. Runs at the same moment agree on each value.
  - A generated key that exists is kept, whoever made it, and stays when it is dropped from O(fields).
options:
  name:
    description:
      - The Secret's name.
      - Required, here or in the entries of O(each).
    type: str
  type:
    description:
      - The Secret's type, which cannot change later.
      - The default is V(Opaque), or with the key C(.dockerconfigjson) that of a pull secret.
    type: str
  fields:
    description:
      - Maps each data key to a mapping with one of the kinds below. Required unless O(state=absent).
      - C(generate) is V(password), V(hex), V(base64), V(base64url), V(uuid), V(private_key) or V(ssh_key).
      - C(length), 32 by default, counts a password's characters, and the random bytes behind the encodings.
      - C(characters) is a password's alphabet, spelt out. The default is ASCII letters and digits. A new password
        has each class of it, which are upper case, lower case, digits and others, as far as its length allows.
      - C(encoding), for V(private_key), is V(pkcs8) (the default), or V(traditional) for PKCS#1 or SEC1.
      - C(algorithm) is V(ecdsa-p256) (the default of V(private_key)), V(ecdsa-p384), V(rsa-2048), V(rsa-3072),
        V(rsa-4096) or V(ed25519) (the default of V(ssh_key)).
      - C(value) is literal text. It follows the task, and is removed when dropped from it.
      - C(default) is text that is set if the key is absent, and then left to whoever edits it.
      - C(format) is text in which C(${KEY}) is another field's value. C(${KEY:url}), C(${KEY:json}) and
        C(${KEY:base64}) escape it, and C($$) is a dollar.
      - C(public_key_of) names a field with a private key, and gives PEM, or for an SSH key its one-line form.
      - C(htpasswd_of) names a field with a password, and gives a bcrypt line for C(user). It needs the library bcrypt.
      - C(bcrypt_of) does the same, and gives the bare hash.
      - C(docker_config_of) names a field with a password, and gives the login to each of C(registries) as JSON, for
        C(user) or for the user in the field C(user_key). Under the key C(.dockerconfigjson), it makes a pull secret.
      - C(hidden=true) keeps a C(value), a C(from) or a derived field out of the Secret. Other fields can use it.
      - C(previous_of) names a field, and gives what that held before its last rotation, or until then what it holds.
      - C(from) is a mapping with C(name), and perhaps C(namespace) and C(key). The copy follows that Secret.
        With C(connection), which takes connection options and no credential of the task's, it is in another cluster.
      - C(rotation), 0 by default, replaces the value once when it is higher than the number recorded on the Secret.
        A field that follows the task also needs it in order to replace a generated value. Unless the field is
        C(rotatable) or has C(users), the old value is first saved in the Secret C(NAME-replaced).
      - C(rotatable=true) lets O(rotate_before) replace a generated value. C(max_days) replaces one that is older than
        that, and implies it. C(public=true) says that a C(value) is no secret, as one under C(user) or C(username) is
        taken to be, so that it is not masked in diffs, and never listed as an older credential.
      - C(users), on a generated password, names two users who take turns, so that no login fails in a rotation.
        C(accepted_by) then lists the C(kind), C(name) and perhaps C(namespace) of each Job or workload that makes a
        server accept what the Secret C(NAME-accepted) says. C(htpasswd=true) adds that key there.
        C(rotate_until=switch) stops before the former user's password is replaced, and C(settle) overrides O(settle).
      - C(user_of) names the field with C(users), and gives its present user.
      - C(encoding), C(bcrypt_of), C(docker_config_of), C(hidden), C(rotatable), C(max_days), C(public), C(users) and
        C(user_of) came with 1.2.0. Of the kinds, 1.0.0 had only C(value),
        and C(generate) without V(base64url) and the keys.
    type: dict
  on_lost:
    description:
      - What to do when a value that was once generated is missing.
      - V(fail) stops until it is restored, or given up with a higher C(rotation). It keeps the names of the keys in the
        ConfigMap C(NAME-generated), which dies with its namespace.
      - V(generate) makes another value, and keeps no such record.
    type: str
    choices: [generate, fail]
    default: fail
    version_added: 1.1.0
  settle:
    description:
      - A running pod that started with the old value, and that is not ours to roll, holds a rotation until it is gone.
        With this option it does so only for that many seconds, which suits pods that reload their files.
      - It applies with C(users), and to a copy of a login or a certificate from another cluster.
    type: int
    version_added: 1.2.0
  wait_timeout:
    description:
      - With C(users), for how many seconds a stage waits for its Jobs and rollouts before it is held.
      - With C(from), for how many seconds a source in another cluster is awaited.
    type: float
    default: 60
    version_added: 1.2.0
  state:
    description:
      - V(absent) deletes the Secret and its record. With O(fields), it refuses one that holds someone else's keys too.
    type: str
    choices: [present, absent]
    default: present
seealso:
  - ref: ansible_collections.operatorless.k8s.docsite.guides_passwords
    description: The guide C(docs/guides/passwords.md).
  - ref: ansible_collections.operatorless.k8s.docsite.guides_logins
    description: The guide C(docs/guides/logins.md).
  - module: operatorless.k8s.certificate_authority
  - module: operatorless.k8s.backing_resources
extends_documentation_fragment:
  - operatorless.k8s._attributes
  - operatorless.k8s._each
  - operatorless.k8s.connection
  - operatorless.k8s.common
  - operatorless.k8s._secrets.rotate_before
  - operatorless.k8s._each.namespace
  - operatorless.k8s._secrets.delete_with_owner
  - operatorless.k8s._secrets.restart
  - operatorless.k8s._secrets.reveal
"""

EXAMPLES = r"""
- name: Keep the database's credentials
  operatorless.k8s.generated_secret:
    name: database
    namespace: shop
    create_namespace: true
    fields:
      username: {value: shop}
      password: {generate: password, length: 40}
      cookie-key: {generate: base64, length: 32}
      url: {format: "postgres://${username}:${password:url}@database/shop"}

- name: Rotate the password once, and hand it to a later task
  operatorless.k8s.generated_secret:
    name: database
    namespace: shop
    fields:
      username: {value: shop}
      password: {generate: password, length: 40, rotation: 1}
    restart:
      - kind: Deployment
        name: storefront
    reveal: true
  no_log: true
  register: database
"""

RETURN = r"""
generated:
  description: The keys whose values this run generated.
  returned: when the Secret is present
  type: list
  elements: str
rotated:
  description: The keys whose values this run replaced because of their C(rotation) or their age.
  returned: when the Secret is present
  type: list
  elements: str
checksum:
  description:
    - A hash that changes with the value. It is keyed with the Secret's uid, so it is no help in guessing.
    - Null where check mode would generate a value.
  returned: when the Secret is present
  type: str
public_keys:
  description: The value of each C(public_key_of) field.
  returned: when there is such a field
  type: dict
  version_added: 1.1.0
user:
  description: The user that clients are given.
  returned: with C(users)
  type: str
  version_added: 1.2.0
rotation:
  description: The number of the rotation that is under way, or else of the last.
  returned: with C(users)
  type: int
  version_added: 1.2.0
stage:
  description: V(accept), V(switch) or V(retire) while a rotation is under way, and else null.
  returned: with C(users)
  type: str
  version_added: 1.2.0
pending:
  description: Whether a rotation is under way. Each run of the module takes at most one stage.
  returned: with C(users)
  type: bool
  version_added: 1.2.0
held:
  description: Whether it takes more than running the consumers and this task again to go on.
  returned: with C(users)
  type: bool
  version_added: 1.2.0
next_step:
  description: What the rotation waits for, if one is under way.
  returned: with C(users)
  type: str
  version_added: 1.2.0
revealed:
  description: The value of each key of O(fields). Check mode has a placeholder for one that only the real run can make.
  returned: when O(reveal=true)
  type: dict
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

from ..module_utils._features.generated_secret.feature import FEATURE
from ..module_utils._run.module import run_feature


def main() -> None:
    run_feature(FEATURE)


if __name__ == "__main__":
    main()
