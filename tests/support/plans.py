"""The least rights of a plan, as examples/platform has them, and what a plan's report says will happen."""

import re

from plugins.module_utils._features.all_features import FEATURES
from tests.support.ansible import REPOSITORY
from tools.cluster.waiting import wait_until

_ACCOUNT = "system:serviceaccount:ci:plan"


def kubeconfig_of_planner(plane):
    """Apply the example's RBAC, and return a kubeconfig with a token of its account."""
    plane.kubectl("apply", "--server-side", "-f", str(REPOSITORY / "examples/platform/rbac/plan.yml"))

    def may_read():
        rights = plane.kubectl("auth", "can-i", "--list", f"--as={_ACCOUNT}")
        return "configmaps" in rights and "persistentvolumes" in rights

    wait_until(may_read, "the bindings to take effect")
    kubeconfig = plane.kubeconfig_for("plan")
    kubeconfig["users"][0]["user"] = {"token": plane.kubectl("create", "token", "plan", "--namespace=ci").strip()}
    return kubeconfig


def entries_in(run, host="localhost"):
    """Return each item's entry by its role and its position."""
    report = run.report[host]
    return {(each.role, at): entry for each in FEATURES for at, entry in enumerate(report.get(each.role, ()))}


def effects_in(run):
    return {(each["effect"], each["object"]) for entry in entries_in(run).values() for each in entry.get("effects", ())}


def unforeseen(plan, real):
    """Return the real run's changes and effects that the plan has neither predicted nor listed as unknown."""
    planned = entries_in(plan)
    unknown = {each["object"] for entry in planned.values() for each in entry.get("unknown", ())}
    predicted = {change["object"] for entry in planned.values() for change in entry["changes"]}
    missed = []
    for place, entry in entries_in(real).items():
        subjects = [each["object"] or "" for each in planned[place].get("unknown", ())]
        for change in entry["changes"]:
            name, kind = change["object"], change["object"].partition(" ")[0]
            # A whole item stands for its own objects, and not for the workloads that it restarts.
            is_covered = ("" in subjects and kind != "Deployment") or f"any {kind}" in subjects
            is_record = "sh.helm.release" in name or name.endswith(("-chart", "-applyset"))
            is_covered |= is_record and any(each.startswith("its release's records") for each in subjects)
            if not (is_covered or name in unknown):
                effects = {(each["effect"], name) for each in entry.get("effects", ()) if each["object"] == name}
                missed += [] if name in predicted or effects & effects_in(plan) else [(change["action"], name)]
                missed += effects - effects_in(plan)
    return missed


def as_done(summary):
    """Return the summary of check mode in the words of the real run. It must have words of its own."""
    past = {"keep": "kept", "roll": "rolled", "run": "ran"}
    verbs = r"(?:would|(?<=\d )to) (create|update|recreate|delete|keep|rotate|change|roll|run)\b"
    done = [re.sub(verbs, lambda found: past.get(found[1], f"{found[1]}d"), line) for line in summary]
    assert done != summary
    return done
