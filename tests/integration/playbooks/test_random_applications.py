"""Random applications, tags, failures and dropped items, beside another project and objects that are not ours.

OPERATORLESS_SITES sets how many sites, and OPERATORLESS_CHANGES how many changes each gets.
"""

import os
import random
from collections import Counter

import pytest

from tests.support.objects import config_map
from tests.support.sites import REFUSED, item, secret

pytestmark = pytest.mark.exhaustive

SITES = int(os.environ.get("OPERATORLESS_SITES", "2"))
CHANGES = int(os.environ.get("OPERATORLESS_CHANGES", "6"))
APPLICATIONS = "abcde"
ROLES = ("installer", "generated_secrets", "workloads")


def draw(generator, name, version):
    """Return one application's lists. The name of each of its objects starts with its own."""
    earlier = APPLICATIONS[: APPLICATIONS.index(name)]

    def a_set(role):
        manifests = [config_map(f"{name}-{role}-{n}", {"version": str(version)}) for n in generator.sample(range(3), 2)]
        manifests += [REFUSED] if generator.random() < 0.12 else []
        return item(f"{name}-{role}", *manifests, prune=generator.random() < 0.5)

    sources = generator.sample(earlier, min(len(earlier), generator.randint(0, 1)))
    fields = {"password": {"generate": "password"}, "version": {"value": str(version)}}
    lists = {
        "installer": [a_set("installer")],
        "generated_secrets": [secret(f"{name}-secret", fields)],
        "workloads": [a_set("workloads")],
    }
    lists["workloads"][0]["after"] = [f"{each}-workloads" for each in sources]
    return {role: items for role, items in lists.items() if role == "workloads" or generator.random() < 0.7}


def declare(site, applications):
    """Write the variables, without an `after` whose application has been dropped."""
    lists = {f"{name}__{role}": items for name, roles in applications.items() for role, items in roles.items()}
    for each in (each for items in lists.values() for each in items if "after" in each):
        each["after"] = [name for name in each["after"] if name[0] in applications]
    site.declare(installer=[item("plain")], **lists)


def outcomes(run):
    report = run.report["localhost"]
    return [
        (role, each["name"], each["failed"], each.get("not_reached"), each["changes"])
        for role in ROLES
        for each in report.get(role, ())
    ]


def versions(kube):
    return {(kind, name): version for kind in ("ConfigMap", "Secret") for name, version in kube.versions(kind).items()}


def touched(before, after):
    return {name for kind, name in before.keys() | after.keys() if before.get((kind, name)) != after.get((kind, name))}


def is_refused(roles):
    return any(REFUSED in each.get("manifests", ()) for items in roles.values() for each in items)


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.rerun) for seed in range(1, SITES))])
def test_no_run_touches_what_it_was_not_asked_to(site, kube, seed, record_property):
    generator, counts = random.Random(seed), Counter()
    site.settings["operatorless_project"] = f"{kube.namespace}-other"
    site.declare(workloads=[item("other", prune=True)], generated_secrets=[secret("other")])
    site("site")
    kube.put_secret("foreign", {"password": "theirs"})
    site.settings["operatorless_project"] = kube.namespace
    applications = {name: draw(generator, name, 0) for name in APPLICATIONS}
    for version in range(1, CHANGES + 1):
        for name in generator.sample(APPLICATIONS, 3):
            applications[name] = draw(generator, name, version)
        del applications[generator.choice(sorted(applications))]
        declare(site, applications)
        selected = set(generator.sample(sorted(applications), generator.randint(1, len(applications))))
        flag = generator.choice(
            [
                f"--tags={','.join(selected)}",
                f"--skip-tags=never,{','.join(applications.keys() - selected)}".rstrip(","),
            ]
        )
        fails, before = any(is_refused(applications[name]) for name in selected), versions(kube)

        check = site("site", flag, "--check", fails=fails)
        assert versions(kube) == before
        real = site("site", flag, fails=fails)
        assert outcomes(check) == outcomes(real)
        assert {name.partition("-")[0] for name in touched(before, versions(kube))} <= {*selected, "plain", "kube"}

        before = versions(kube)
        site("teardown", "-eoperatorless_orphans=all", "-eoperatorless_teardown_secrets=true")
        removed = touched(before, versions(kube))
        items = [each for roles in applications.values() for listed in roles.values() for each in listed]
        declared = {each["metadata"]["name"] for one in items for each in one.get("manifests", ())}
        declared |= {one["name"] + suffix for one in items for suffix in ("", "-generated", "-applyset")}
        assert [name for name in removed if name in declared or name.partition("-")[0] not in set(APPLICATIONS)] == []
        assert {
            name[0] for _, name in versions(kube) if name[1] == "-" and not name.endswith("-applyset")
        } <= applications.keys()
        counts.update(
            runs=1, failures=fails, removed=len(removed), not_reached=sum(bool(each[3]) for each in outcomes(real))
        )
    assert counts["removed"]
    record_property("counts", dict(counts))
