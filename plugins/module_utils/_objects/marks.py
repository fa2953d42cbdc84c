"""Every label, annotation and field manager that this collection leaves on objects.

Each release has to go on reading all of them. docs/development/stored-formats.md has the formats of their values.
"""

from __future__ import annotations

DOMAIN = "operatorless.k8s"

# Field managers.
MANAGER = "operatorless"
RESTART_MANAGER = f"{MANAGER}-restart"
SET_MANAGER_PREFIX = f"{MANAGER}/"
# Holds the fields that a set has stopped managing, and whose values stay.
LEFT_BEHIND = f"{MANAGER}-left-behind"

# On all that we have created, and the selector for that.
MANAGED_BY = "app.kubernetes.io/managed-by"
MANAGED_BY_US = f"{MANAGED_BY}={MANAGER}"

# With `operatorless_project`, as PREFIX/PROJECT.HOST. Each has a key of its own, so that two can share an object.
PROJECT_LABEL_START = f"project.{DOMAIN}/"

# Annotations that users set.
KEEP_ANNOTATIONS = {f"{DOMAIN}/keep": "true", "helm.sh/resource-policy": "keep"}
CA_FROM = f"{DOMAIN}/ca-from"
# PREFIX/UID on the record of a set's Jobs counts that Job as done, although no run saw it end.
DONE_PREFIX = f"done.{DOMAIN}"

# On a Secret whose values we keep.
# The keys that the last write declared. That tells a key which the task has dropped from someone else's.
DECLARED = f"{DOMAIN}/declared"
# For each data key, the highest `rotation` that its value was set under.
ROTATIONS = f"{DOMAIN}/rotations"
# For each data key, how often its value was replaced with no higher `rotation`. The sum of both is its generation.
REPLACEMENTS = f"{DOMAIN}/replacements"
GENERATED_AT = f"{DOMAIN}/generated-at"
# The keys that we keep, and whose values someone else made.
ADOPTED = f"{DOMAIN}/adopted"
# For each label, the value that was declared, and the one that an admission webhook made of it.
REWRITTEN = f"{DOMAIN}/rewritten"
# The option `on_lost`, as it was when the data was last written. Releases before 2.0.0 did not write it.
ON_LOST = f"{DOMAIN}/on-lost"
# The one module that may edit the Secret.
KEEPER = f"{DOMAIN}/keeper"
# On a node key: the lost ID that it replaces, in case the run dies before it has corrected the record of IDs.
REPLACES = f"{DOMAIN}/replaces"
# The label of the ConfigMap that records which values were generated.
RECORD_LABEL = {f"{DOMAIN}/record": "generated"}

# On a copy of other Secrets' values.
# Those Secrets, as NAMESPACE/NAME with commas between them.
COPIED_FROM = f"{DOMAIN}/copied-from"
# For each NAMESPACE/NAME/KEY that is write-once, its generation when the copy last changed.
COPIED_ROTATIONS = f"{DOMAIN}/copied-rotations"
# For each of those, how much of that generation is not the `rotation`, as REPLACEMENTS has it.
COPIED_REPLACEMENTS = f"{DOMAIN}/copied-replacements"
# A digest of each certificate or keystore from a CA that cannot be recognised in the copy's data.
COPIED_DIGESTS = f"{DOMAIN}/copied-digests"

# For rotations that go in stages.
STAGE = f"{DOMAIN}/stage"
# When the stage had reached every object, which is when `settle` starts to count.
STAGE_REACHED = f"{DOMAIN}/stage-reached"
# The label of the Secret in which other items say how far they have followed a rotation.
FOLLOWERS_LABEL = f"{DOMAIN}/followers"
# On certificates and bundles: their CA, and the generation of the CA that signs.
CA_LABEL = f"{DOMAIN}/ca"
SIGNING_GENERATION = f"{DOMAIN}/signing-rotation"
# On all that holds a login's password. The annotation has the generation of each login, and the label only finds it.
LOGINS = f"{DOMAIN}/logins"
# On the clients' and the servers' Secrets: the present user, the stage and the rotation.
LOGIN_STATE = f"{DOMAIN}/login-state"
# On a holder of a password whose pods may be in other namespaces: those, with commas between them.
POD_NAMESPACES = f"{DOMAIN}/pod-namespaces"

# On a kubeconfig's Secret.
# An ID of the cluster that has the Secret.
TOKEN_HOME = f"{DOMAIN}/token-home"
# The lifetime that was asked for, which the token cannot tell where the server has cut it.
TOKEN_SECONDS = f"{DOMAIN}/token-seconds"
# When its credential was made. A renewal revokes no token, so a token is as old as the Secret that it is bound to.
CREDENTIAL_SINCE = f"{DOMAIN}/login-since"
# On a Secret that tokens are bound to: the label with their item, and the NAMESPACE/NAME where it was made.
TOKEN_OF = f"{DOMAIN}/token-of"
PLACE = f"{DOMAIN}/place"
# On a service account that an item has named in order to share it.
SHARED = f"{DOMAIN}/shared"

# On the objects of a set, as PREFIX/SET. `ManifestSet` explains each.
SET_PREFIXES = {mark: f"{mark}.{DOMAIN}" for mark in ("set", "also-part-of", "hash", "own", "borrowed", "appended")}
SET_LABEL_START = f"{SET_PREFIXES['set']}/"
PART_OF = "applyset.kubernetes.io/part-of"
# The label of the ConfigMap that records how a set's Jobs have ended.
JOB_RUNS = f"{DOMAIN}/job-runs"

# On pod templates, as PREFIX/NAME: the checksum of a Secret or a ConfigMap. An adopted workload has it among its own
# annotations instead, until that object first changes.
CHECKSUM_PREFIXES = {"Secret": f"checksum.{DOMAIN}", "ConfigMap": f"config.{DOMAIN}"}
# On a Secret or a ConfigMap that a set has taken over as it was: when its data last changed. The next apply drops it.
DATA_CHANGED_AT = f"{DOMAIN}/data-changed-at"
# On the node-ca DaemonSet: a hash of its CAs, and for each key of its ConfigMap the CA that this follows.
CERTIFICATES_DIGEST = f"{DOMAIN}/certificates"
REGISTRY_CAS = f"{DOMAIN}/registry-cas"

# For charts.
# The type of the Secret NAME-chart, and on it the chart's Secrets, as NAMESPACE/NAME with commas between them.
RECORD_TYPE = f"{DOMAIN}/chart"
CHART_SECRETS = f"{DOMAIN}/chart-secrets"
# On Helm's record of a revision: its item, and a hash of the chart's source and patches. A rollback copies both.
RELEASE_ITEM = f"{DOMAIN}/item"
RELEASE_SOURCE = f"{DOMAIN}/source"
# On each object that a chart has put into a set.
FROM_CHART = f"{DOMAIN}/from-chart"
# On an object with fields that are no drift. Its set's hash leaves those out, so only this shows that it has them.
LEFT_ALONE = f"{DOMAIN}/left-alone"
# On a hook's object: the set, the attempt and the step that it was made for, as SET/ATTEMPT/STEP.
HOOK = f"{DOMAIN}/hook"
