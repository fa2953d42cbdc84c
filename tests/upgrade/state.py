"""What users depend on in a cluster. An upgrade may change the rest: metadata, and the collection's records."""

from tests.support.kube import Kube

_RECORDS = ("-applyset", "-chart", "-followers", "-generated", "-job-runs", "-replaced", "-users")
_HELM_RELEASE = "helm.sh/release.v1"


def values_in(kube):
    """Return the data of a namespace's Secrets and ConfigMaps, as stored, by kind and name."""
    return {
        (kind, name): {**each.get("data", {}), **each.get("binaryData", {})}
        for kind in ("Secret", "ConfigMap")
        for each in kube.list(kind)
        if (name := each["metadata"]["name"]) != "kube-root-ca.crt"
        and not name.endswith(_RECORDS)
        and each.get("type") != _HELM_RELEASE
    }


def state_of(kube):
    """Return those values, each Deployment's uid and pod template, and each Job's and pod's uid."""
    state = values_in(kube)
    for each in kube.list("Deployment"):
        state["Deployment", each["metadata"]["name"]] = each["metadata"]["uid"], each["spec"]["template"]
    for kind in "Job", "Pod":
        state.update({(kind, each["metadata"]["name"]): each["metadata"]["uid"] for each in kube.list(kind)})
    return state


def states_of(plane, namespaces):
    return {namespace: state_of(Kube(plane, namespace)) for namespace in namespaces}


def of_kinds(state, *kinds):
    return {key: value for key, value in state.items() if key[0] in kinds}
