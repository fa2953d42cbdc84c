"""`src`, which the action plugin reads on the controller."""

import pytest
import yaml
from ansible.parsing.vault import VaultLib, VaultSecret

from tests.support.objects import config_map


def text(name, value="value"):
    return yaml.safe_dump(config_map(name, {"key": value}), allow_unicode=True)


def apply(project, kube, *arguments, fails=False, **options):
    item = {"namespace": kube.namespace, "kubeconfig": str(kube.plane.kubeconfig), **options}
    project.write("vars.yml", {"installer_items": [item], "from_play": "play"})
    return project.playbook("site", *arguments, fails=fails)


def values(kube):
    data = {each["metadata"]["name"]: each.get("data", {}) for each in kube.list("ConfigMap")}
    return {name: each["key"] for name, each in data.items() if "key" in each}


@pytest.mark.parametrize("way", ["-eoperatorless_direct=true", "-eoperatorless_direct=false"])
def test_folders_templates_and_files_as_people_save_them(project, kube, way):
    project.write("app/tasks/windows.yaml", text("windows", "żółć").replace("\n", "\r\n").encode("utf-16"))
    project.write("app/tasks/deep/plain.yml", text("plain", "{{ not_rendered }}"))
    project.write("app/tasks/locked.yml", VaultLib().encrypt(text("locked"), VaultSecret(b"password")))
    project.write("app/tasks/README.md", "not a manifest")
    project.write("app/tasks/.hidden/old.yml", "not a manifest")
    project.write("app/templates/part.txt", "included")
    project.write(
        "app/templates/web.yml.j2",
        text("web", '{{ from_play }} {{ own }} {{ target_namespace }} {% include "part.txt" %}'),
    )
    project.write("app/templates/whole.j2", "{{ object }}")
    project.write("password", "password")
    variables = {"own": "own", "object": config_map("whole")}
    arguments = (way, "-eoperatorless_project_dir=app", "--vault-password-file=password")
    apply(project, kube, *arguments, src=["tasks", "web.yml.j2", "templates/whole.j2"], template_vars=variables)
    assert values(kube) == {
        "windows": "żółć",
        "plain": "{{ not_rendered }}",
        "locked": "value",
        "web": f"play own {kube.namespace} included",
        "whole": "value",
    }


@pytest.mark.exhaustive
def test_each_bad_file_is_named_and_the_role_applies_the_rest_where_site_applies_nothing(project, kube):
    project.write("good.yml", text("good"))
    project.write("undefined.j2", "{{ nobody }}")
    project.write("syntax.j2", "{% if %}")
    project.write("latin.yml", "a: \xe9".encode("latin-1"))
    project.write("empty/README", "")
    sources = ["missing.yml", "undefined.j2", "syntax.j2", "latin.yml", "empty", "good.yml"]
    errors = apply(project, kube, src=sources, fails=True).report["localhost"]["installer"][0]["errors"]
    causes = ["operatorless_project_dir", "'nobody' is undefined", "Syntax error", "UTF-8", "has no file"]
    assert [error.partition(":")[0] for error in errors] == sources[:-1]
    assert all(cause in error for cause, error in zip(causes, errors, strict=True)), errors
    assert values(kube) == {}
    run = project.tasks([{"include_role": {"name": "operatorless.k8s.installer"}}], "-e@vars.yml", fails=True)
    assert run.report["localhost"]["installer"][0]["errors"] == errors
    assert values(kube) == {"good": "value"}


def test_a_role_finds_its_own_templates_first(project, kube):
    project.write("templates/one.yml", text("one", "playbook"))
    project.write("templates/two.yml", text("two", "playbook"))
    project.write("roles/mine/templates/one.yml", text("one", "role"))
    options = {"namespace": kube.namespace, "kubeconfig": str(kube.plane.kubeconfig), "src": ["one.yml", "two.yml"]}
    project.write("roles/mine/tasks/main.yml", [{"operatorless.k8s.backing_resources": options}])
    project.tasks([{"include_role": {"name": "mine"}}])
    assert values(kube) == {"one": "role", "two": "playbook"}


@pytest.mark.parametrize("way", ["-eoperatorless_direct=true", "-eoperatorless_direct=false"])
def test_nothing_from_the_cluster_is_taken_for_a_template(project, kube, way):
    bait = "{{ 6 * 7 }}"
    kube.create("Widget", "owner", spec={"managementState": bait})
    kube.create("ConfigMap", "juno-node-ids", data={"juno-node-key-0": bait})
    place = {"name": "juno", "namespace": kube.namespace, "kubeconfig": str(kube.plane.kubeconfig)}
    owner = {"api_version": "test.example/v1", "kind": "Widget", "name": "owner"}
    project.write(
        "vars.yml", {"installer_items": [{**place, "manifests": [], "owner": owner}], "cosmos_nodes_items": [place]}
    )
    report = project.playbook("drift", way, fails=True).report["localhost"]
    assert report["installer"][0]["management_state"] == bait
    assert f"node ID {bait} is lost" in "".join(report["drift"]["lines"])


def test_a_template_has_the_variables_that_the_template_module_defines(project, kube):
    names = ["ansible_managed", *(f"template_{each}" for each in ("path", "fullpath", "host", "uid", "mtime"))]
    value = " ".join(f"{{{{ {name} }}}}" for name in (*names, "template_run_date.year", "template_destpath is defined"))
    project.write("templates/web.yml.j2", text("web", value))
    project.write("templates/own.yml.j2", text("own", "{{ ansible_managed }}"))
    place = {"namespace": kube.namespace, "kubeconfig": str(kube.plane.kubeconfig)}
    project.tasks(
        [
            {"template": {"src": "web.yml.j2", "dest": str(project.folder / "web.yml")}},
            {"operatorless.k8s.backing_resources": {**place, "src": "web.yml.j2"}},
            {"operatorless.k8s.backing_resources": {**place, "src": "own.yml.j2"}, "vars": {"ansible_managed": "ours"}},
        ]
    )
    expected = yaml.safe_load((project.folder / "web.yml").read_text())["data"]["key"]
    assert values(kube) == {"web": expected, "own": "ours"}


@pytest.mark.exhaustive
def test_with_prune_only_a_templates_own_logic_may_leave_a_file_empty(project, kube):
    commented = "".join(f"# {line}\n" for line in text("old", "{{ from_play }}").splitlines())
    project.write("app/old.yml", text("old"))
    apply(project, kube, name="app", prune=True, src="app")
    empty = {"app/a.j2": "", "app/b.j2": f"---\n{commented}", "app/c.j2": f"{{# {text('old')} #}}"}
    paths = [project.write(name, content) for name, content in {**empty, "app/old.yml": commented}.items()]
    report = apply(project, kube, name="app", prune=True, src="app", fails=True).report["localhost"]
    assert [error.partition(": it is empty")[0] for error in report["installer"][0]["errors"]] == [
        *empty,
        "app/old.yml",
    ]
    assert values(kube) == {"old": "value"}

    for path in paths:
        path.unlink()
    project.write("app/old.yml.j2", f"# optional\n---\n{{% if false %}}\n{text('old')}{{% endif %}}\n")
    project.write("app/nothing.j2", "{% if false %}a{% endif %}")
    apply(project, kube, name="app", prune=True, src="app")
    assert values(kube) == {}
