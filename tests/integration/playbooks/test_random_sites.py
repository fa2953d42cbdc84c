"""A random variables file in which items of all roles feed each other, and random changes to it.

OPERATORLESS_SITES sets how many files, and OPERATORLESS_CHANGES how many changes each gets.
"""

import os
import random
from collections import Counter

import pytest

from plugins.module_utils._features.all_features import FEATURES
from tests.support.ansible import Run, finish
from tests.support.leaks import assert_no_leak, secret_values
from tests.support.plans import effects_in, kubeconfig_of_planner, unforeseen
from tests.support.random_site import RandomSite

pytestmark = pytest.mark.exhaustive

SITES = int(os.environ.get("OPERATORLESS_SITES", "2"))
CHANGES = int(os.environ.get("OPERATORLESS_CHANGES", "8"))
# A stage of a CA's rotation waits for the copies and the followers, which the same run renews only afterwards.
MOST_RUNS = 6


def changes_in(run):
    report = run.report["localhost"]
    return {
        (job.role, entry["name"], change["object"]): (change["action"], change["fields"])
        for job in FEATURES
        for entry in report.get(job.role, ())
        for change in entry["changes"]
    }


def is_held(run):
    return any("run again" in (entry["next_step"] or "") for entry in run.report["localhost"]["certificates"])


def predict(project):
    """Return the runs of `plan`, of `plan` with no right to read Secrets, of `site --check` and of `drift`."""
    limited = "plan", "-e@planner.yml", "-eoperatorless_plan_dir=plans", "--diff", "-vvv"
    *succeeding, drift = (
        project.start("ansible-playbook", f"operatorless.k8s.{name}", "-e@vars.yml", *flags)
        for name, *flags in (("plan",), limited, ("site", "--check"), ("drift",))
    )
    output = drift.communicate(timeout=600)[0]
    return *map(finish, succeeding), Run(drift.returncode, output)


def check_plans(project, kube, plan, limited, real):
    assert changes_in(plan) == changes_in(real)
    assert effects_in(plan) == effects_in(real)
    for _effect, name in effects_in(real):
        assert any(line.startswith("would ") and f" {name}: " in line for line in plan.summary)
    assert unforeseen(limited, real) == []
    # The short ones are the names of users and the like.
    secrets = [value for value in secret_values(kube) if len(value) >= 12]
    assert_no_leak(limited.output + (project.folder / "plans/localhost.md").read_text(), secrets)


def converge(project, kube, counts):
    for _ in range(MOST_RUNS):
        mark = kube.plane.audit_mark()
        plan, limited, check, drift = predict(project)
        assert [write for write in kube.writes_since(mark) if "dryRun=All" not in write] == []
        real = project.playbook("site")
        assert changes_in(check) == changes_in(real)
        assert changes_in(drift) == changes_in(real)
        assert bool(drift.code) == bool(changes_in(real)), drift.output
        check_plans(project, kube, plan, limited, real)
        counts.update(f"effect {effect}" for effect, _ in effects_in(real))
        counts.update(runs=1, writes=len(changes_in(real)), held=is_held(real))
        if not is_held(real):
            break
    mark = kube.plane.audit_mark()
    assert changes_in(project.playbook("site")) == {}
    assert kube.writes_since(mark) == []


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.rerun) for seed in range(1, SITES))])
def test_plan_check_mode_and_drift_report_exactly_what_site_then_does(project, empty, seed, record_property):
    generator, counts = random.Random(seed), Counter()
    site = RandomSite(empty, generator)
    planner = project.write("planner", kubeconfig_of_planner(empty.plane))
    project.write("planner.yml", {"operatorless_connection": {"kubeconfig": str(planner)}})
    while True:
        project.write("vars.yml", site.variables())
        converge(project, empty, counts)
        if counts["changes"] == CHANGES:
            break
        for _ in range(min(generator.randint(1, 5), CHANGES - counts["changes"])):
            change = site.change()
            print(change)
            counts.update(["changes", change.partition(" ")[0]])
    record_property("counts", dict(counts))
