"""A random variables file in which items of all roles feed each other, and random changes to it.

OPERATORLESS_SITES sets how many files, and OPERATORLESS_CHANGES how many changes each gets.
"""

import os
import random
from collections import Counter

import pytest

from plugins.module_utils._features.all_features import FEATURES
from tests.support.ansible import Run, finish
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
    """Return the runs of `site --check` and of `drift`."""
    check, drift = (
        project.start("ansible-playbook", f"operatorless.k8s.{name}", "-e@vars.yml", *flags)
        for name, *flags in (("site", "--check"), ("drift",))
    )
    output = drift.communicate(timeout=600)[0]
    return finish(check), Run(drift.returncode, output)


def converge(project, kube, counts):
    for _ in range(MOST_RUNS):
        mark = kube.plane.audit_mark()
        check, drift = predict(project)
        assert [write for write in kube.writes_since(mark) if "dryRun=All" not in write] == []
        real = project.playbook("site")
        assert changes_in(check) == changes_in(real)
        assert changes_in(drift) == changes_in(real)
        assert bool(drift.code) == bool(changes_in(real)), drift.output
        counts.update(runs=1, writes=len(changes_in(real)), held=is_held(real))
        if not is_held(real):
            break
    mark = kube.plane.audit_mark()
    assert changes_in(project.playbook("site")) == {}
    assert kube.writes_since(mark) == []


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.rerun) for seed in range(1, SITES))])
def test_check_mode_and_drift_report_exactly_what_site_then_does(project, empty, seed, record_property):
    generator, counts = random.Random(seed), Counter()
    site = RandomSite(empty, generator)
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
