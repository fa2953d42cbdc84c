"""acme.shop, in consumer/, is another author's collection. docs/reference/python-api.md shows its files."""

import json
import re
import secrets
from pathlib import Path

import pytest

from plugins.module_utils import reconcile
from plugins.module_utils._run.execute import Mode, execute
from tests.ecosystem.source import build
from tests.support.ansible import REPOSITORY, Project
from tests.support.leaks import assert_no_leak, secret_values
from tests.support.objects import config_map, manifest

CONSUMER = Path(__file__).parent / "consumer"
GUIDE = REPOSITORY / "docs/reference/python-api.md"
INSTALL = "ansible-galaxy", "collection", "install", "--offline"


@pytest.fixture(scope="module")
def user(tmp_path_factory, tarball):
    project = Project(tmp_path_factory.mktemp("consumer"), linked=False)
    project.command(*INSTALL, tarball, build(project, CONSUMER))
    return project


@pytest.fixture
def cache(user, kube):
    """Runs one acme.shop.cache task for each set of options. Returns their results, and all that Ansible printed."""

    def run(*variants, flags=()):
        common = {"kubeconfig": str(kube.plane.kubeconfig), "namespace": kube.namespace, "name": "cache"}
        tasks = [
            {"acme.shop.cache": {**common, **options}, "register": f"task{number}", "ignore_errors": True}
            for number, options in enumerate(variants)
        ]
        results = [f"{{{{ {task['register']} }}}}" for task in tasks]
        publish = {"ansible.builtin.set_stats": {"data": {"operatorless_report": results}}}
        played = user.tasks([*tasks, publish], "-vvvv", "--diff", *flags)
        return played.report, played.output

    return run


def actions(result):
    return {resource["kind"]: resource["action"] for resource in result["resources"]}


def test_it_cannot_be_installed_without_this_collection(bare):
    assert "operatorless.k8s:>=2.0.0" in bare.command(*INSTALL, build(bare, CONSUMER), fails=True).output


def test_its_role_includes_one_of_ours(user, kube):
    variables = {
        "storefront_namespace": kube.namespace,
        "operatorless_connection": {"kubeconfig": str(kube.plane.kubeconfig)},
    }
    include = {"ansible.builtin.include_role": {"name": "acme.shop.storefront"}}
    run = user.tasks([include, include], f"-e{json.dumps(variables)}")
    assert re.fullmatch("[0-9a-f]{64}", kube.secret("storefront")["session-key"])
    assert run.recap()["changed"] == 1


def test_its_module_gets_check_mode(cache, kube):
    mark = kube.plane.audit_mark()
    (predicted,), _ = cache({}, flags=["--check"])
    assert [write for write in kube.writes_since(mark) if "dryRun=All" not in write] == []
    (real,), _ = cache({})
    assert predicted["changed"]
    assert actions(predicted) == actions(real) == {"Secret": "created", "ConfigMap": "created"}


def test_its_module_gets_diffs_that_mask_secrets(cache, kube):
    first, second = secrets.token_hex(), secrets.token_hex()
    results, output = cache(
        {"licence": first},
        {"licence": second, "megabytes": 128},
        {"licence": second, "megabytes": 0},
        {"licence": second, "megabytes": "plenty"},
    )
    assert "-  size: 64mb\n+  size: 128mb" in output
    assert re.search(r"^-  licence: .*\n\+  licence: ", output, re.MULTILINE)
    assert results[2]["msg"] == "megabytes must be at least 1"
    assert "unable to convert to int" in results[3]["msg"]
    assert kube.secret("cache")["licence"] == second
    assert_no_leak(output, [first, *secret_values(kube)])


def test_its_module_gets_write_once_values(cache, kube):
    assert cache({})[0][0]["generated"] == ["password"]
    secret, mark = kube.secret("cache"), kube.plane.audit_mark()
    assert cache({})[0][0]["changed"] is False
    assert kube.writes_since(mark) == []

    (removal,), _ = cache({"state": "absent"})
    assert (actions(removal), kube.secret("cache")) == ({"ConfigMap": "deleted"}, secret)

    results, _ = cache({"rotation": 1}, {"rotation": 1}, {"rotation": 0})
    assert [result["generated"] for result in results] == [["password"], [], []]
    assert kube.secret("cache") != secret


def test_apply_prunes_and_ends_the_task_only_after_trying_every_object(kube):
    def converge(*objects):
        def run(_, cluster):
            reconcile.apply(cluster, "set", objects, prune=True)
            cluster.report.values["reached_the_end"] = True

        operation = reconcile.Operation(run, {})
        place = {"kubeconfig": str(kube.plane.kubeconfig), "namespace": kube.namespace}
        return execute(operation, operation.validate(place), Mode(diff=True))

    value = secrets.token_hex()
    failure = converge(config_map("Not Valid"), config_map("old"), manifest("Secret", "s", stringData={"key": value}))
    assert (failure["failed"], "reached_the_end" in failure) == (True, False)
    assert kube.get("ConfigMap", "old")
    assert kube.secret("s") == {"key": value}
    assert_no_leak(json.dumps(failure), [value])

    assert converge(config_map("new"))["reached_the_end"]
    assert kube.get("ConfigMap", "old") is None


@pytest.mark.parametrize("file", ["plugins/modules/cache.py", "roles/storefront/tasks/main.yml"])
def test_the_guide_shows_the_tested_file(file):
    assert (CONSUMER / file).read_text().removeprefix("---\n") in GUIDE.read_text()


def test_the_guide_explains_every_public_name():
    explained = re.findall(r"^(?:### |\| )`(\w+)", GUIDE.read_text(), re.MULTILINE)
    assert set(reconcile.__all__) <= set(explained)
