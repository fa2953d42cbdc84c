"""`APP__ROLE_items`: an application's order, its tag, and how far its failure reaches."""

import pytest

from tests.support.logins import serving, shop
from tests.support.objects import config_map, custom
from tests.support.sites import REFUSED, item, secret

pytestmark = pytest.mark.exhaustive


def copy(name, of):
    return secret(name, {"password": {"from": {"name": of}}})


def reasons(run, role):
    return {each["name"]: each.get("not_reached") for each in run.report["localhost"][role]}


def written(kube, mark):
    return [write.rpartition("/")[2].partition("?")[0] for write in kube.writes_since(mark)]


@pytest.mark.parametrize("way", ["true", "false"], ids=["direct", "module"])
def test_a_failure_stops_only_its_application_and_what_comes_after_it(site, way):
    site.declare(
        workloads=[item("plain")],
        db__generated_secrets=[copy("db", of="missing")],
        db__workloads=[item("db")],
        web__generated_secrets=[copy("web", of="db")],
        web__workloads=[item("web")],
        api__workloads=[item("api-first"), item("api", after=["db"]), item("api-last")],
        logs__generated_secrets=[secret("logs")],
        logs__workloads=[item("logs"), item("refused", REFUSED), item("logs-last")],
        other__workloads=[item("other", after=["logs"])],
    )
    run = site("site", f"-eoperatorless_direct={way}", fails=True)

    assert site.names("ConfigMap") == {"plain", "api-first", "logs", "logs-generated", "other"}
    assert reasons(run, "generated_secrets") == {"db": None, "logs": None, "web": "db has failed"}
    assert {name: why for name, why in reasons(run, "workloads").items() if why} == {
        "db": "db of generated_secrets has failed",
        "web": "db has failed",
        "api": "db was not reached",
        "api-last": "db of generated_secrets has failed",
        "logs-last": "refused has failed",
    }
    assert [each.get("application") for each in run.report["localhost"]["workloads"]][:2] == [None, "api"]


def test_a_failure_in_a_plain_list_stops_every_application(site):
    site.declare(
        generated_secrets=[copy("plain", of="missing")],
        logs__generated_secrets=[secret("logs")],
        logs__workloads=[item("logs")],
    )
    summary = site("site", fails=True).summary
    assert {"  not reached: logs, because plain has failed", "workloads: not reached"} <= set(summary)
    assert site.names("Secret") == set()


def test_the_order_across_lists_and_its_reverse_in_a_teardown(site, kube):
    site.declare(
        workloads=[item("first"), item("late", after=["b"])],
        a__workloads=[item("a", after=["late"])],
        b__workloads=[item("b")],
    )
    for playbook, order in ("site", ["first", "b", "late", "a"]), ("teardown", ["a", "late", "b", "first"]):
        mark = kube.plane.audit_mark()
        site(playbook)
        assert written(kube, mark) == order


def test_an_application_does_not_wait_for_another(site, kube):
    slow = item("slow", custom("slow"), wait_for=[{"kind": "Widget", "condition": "Ready"}], wait_timeout=2)
    site.declare(a__workloads=[slow], b__workloads=[item("free")])
    mark = kube.plane.audit_mark()
    site("site", fails=True)
    names = [each["objectRef"].get("name") for each in kube.requests_since(mark) if "objectRef" in each]
    assert "slow" in names[names.index("free") :]


def test_tags_select_applications_whose_objects_no_prune_takes(site, kube):
    def declare(*, a, b):
        site.declare(
            workloads=[item("plain")],
            a__generated_secrets=[secret("a")],
            a__workloads=[item("a", *map(config_map, a), prune=True, after=["b"])],
            b__generated_secrets=[secret("b")],
            b__workloads=[item("b", *map(config_map, b), prune=True)],
        )

    declare(a=["a", "moves"], b=["b"])
    assert list(reasons(site("site", "--tags=a"), "workloads")) == ["a"]
    assert site.names("ConfigMap") == {"a", "moves", "a-applyset", "a-generated"}
    site("drift", "--tags=a")
    site("drift", "--skip-tags=a", fails=True)

    declare(a=["a"], b=["b", "moves"])
    site("site", "--tags=a")
    site("teardown", "--tags=a")
    assert site.names("ConfigMap") == {"moves", "a-generated"}

    site("site")
    mark = kube.plane.audit_mark()
    site("teardown", "--tags=a", "-eoperatorless_teardown_secrets=true")
    assert sorted(written(kube, mark)) == ["a", "a", "a-applyset", "a-generated"]
    assert "the tags are installer" in site.refuses("site", "--tags=c")


def test_backup_restore_and_credentials_go_by_the_tags(site, project, kube):
    vault = f"--vault-password-file={project.write('password', 'hunter2hunter2')}"
    site.declare(
        generated_secrets=[secret("plain")], a__generated_secrets=[secret("a")], b__generated_secrets=[secret("b")]
    )
    site("site")
    values = kube.secrets()
    site("backup", vault, "--tags=a")
    listed = site("credentials", vault, "--skip-tags=b").report["localhost"]["credentials"]
    assert {each["secret"]: each["backup"] for each in listed} == {"plain": "no", "a": "yes"}

    site("backup", vault)
    for name in values:
        kube.delete("Secret", name)
    site("restore", vault, "--tags=b")
    assert kube.secrets() == {"b": values["b"]}
    site("restore", vault)
    assert kube.secrets() == values


def test_a_rotation_spans_two_applications_while_a_third_fails(site, kube):
    def declare(rotation, *broken):
        (login, copied), (server, client) = shop(kube.namespace, rotation).values()
        site.declare(
            db__generated_secrets=[login],
            db__workloads=[server],
            web__generated_secrets=[copied],
            web__workloads=[client],
            broken__workloads=broken,
        )

    with serving(kube) as database:
        declare(0)
        site("site")
        first = kube.secret("db-accepted")
        declare(1, item("refused", REFUSED))
        report = site("site", fails=True).report["localhost"]
        database.assert_nobody_is_refused()
    assert set(first.values()).isdisjoint(database.accepts.values())
    assert (report["generated_secrets"][0]["user"], report["generated_secrets"][0]["pending"]) == ("b", False)
    assert [(each["name"], each["failed"]) for each in report["workloads"]] == [
        ("refused", True),
        ("server", False),
        ("web", False),
    ]


def test_a_role_in_another_play_has_the_applications_too(site, project):
    site.declare(workloads=[item("plain")], a__workloads=[item("a")], b__workloads=[item("b")])
    tasks = [{"import_role": {"name": "operatorless.k8s.workloads"}, "tags": ["always"]}]
    project.tasks(tasks, "-e@vars.yml", "--tags=a")
    assert site.names("ConfigMap") == {"a"}
    project.tasks(tasks, "-e@vars.yml")
    assert site.names("ConfigMap") == {"a", "b", "plain"}


@pytest.mark.parametrize(
    ("lists", "words"),
    [
        (
            {"a__workloads": [item("a", after=["b"])], "b__workloads": [item("b", after=["a"])]},
            "a__workloads_items[0], b__workloads_items[0] wait for each other in a cycle",
        ),
        (
            {"a__generated_secrets": [copy("a", of="b")], "b__generated_secrets": [copy("b", of="a")]},
            "b__generated_secrets_items[0] (b): its Secret and others are copied from each other in a cycle",
        ),
        (
            {"a__workloads": [item("a", after=["b"])]},
            "a__workloads_items[0] (a): after names b, which is no other item",
        ),
        (
            {
                "a__workloads": [item("a", after=["db"])],
                "b__workloads": [item("db")],
                "c__workloads": [item("db", namespace="other")],
            },
            "a__workloads_items[0] (a): after names db, which is ambiguous",
        ),
        ({"certificates__workloads": [item("a")]}, "certificates__workloads_items: an application's name is a tag"),
        ({"never__workloads": [item("a")]}, "never is one of Ansible's special tags"),
        ({"a__workload": [item("a")]}, "a__workload_items names no role; did you mean a__workloads_items?"),
        ({"a__workloads": [item("x")], "b__workloads": [item("x")]}, "a__workloads_items[0] has the same name"),
        (
            {f"{each}__generated_secrets": [secret("x", {"user": {"value": each}})] for each in "ab"},
            "a__generated_secrets_items[0] declares it differently",
        ),
    ],
    ids=["cycle", "copies", "unknown", "ambiguous", "role", "special", "suffix", "one set", "one secret"],
)
def test_a_mistake_is_refused_before_the_first_write(site, lists, words):
    site.declare(installer=[item("early")], **lists)
    assert words in site.refuses("site")


def test_a_copy_from_an_application_that_has_stopped_is_not_reached_and_stops_its_list(site):
    site.declare(
        generated_secrets=[copy("plain", of="db")],
        workloads=[item("plain")],
        db__installer=[item("refused", REFUSED)],
        db__generated_secrets=[secret("db")],
    )
    run = site("site", fails=True)
    assert set(reasons(run, "generated_secrets").values()) == {"refused of installer has failed"}
    assert "workloads: not reached" in run.summary
