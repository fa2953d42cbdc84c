"""Folders with a kustomization, on a PATH that holds only the tools that a test put there."""

import secrets
import shutil

import pytest

from tests.support.leaks import assert_no_leak
from tests.support.objects import config_map, manifest
from tools.cluster.kubectl import KubectlError


@pytest.fixture
def tools(project):
    folder = project.root / "bin"
    folder.mkdir()
    for name in "sh", "mkdir", "chmod", "rm", "sleep":
        (folder / name).symlink_to(shutil.which(name))
    project.environment["PATH"] = str(folder)
    return folder


@pytest.fixture
def kubectl(tools, plane):
    (tools / "kubectl").symlink_to(plane.bin / "kubectl")


def apply(project, kube, src, *arguments, fails=False, **options):
    place = {"namespace": kube.namespace, "kubeconfig": str(kube.plane.kubeconfig)}
    task = {"operatorless.k8s.backing_resources": {**place, "src": src, **options}}
    return project.tasks([task], *arguments, fails=fails).output


def write_base(project, folder, file="kustomization.yaml"):
    project.write(f"{folder}/{file}", {"resources": ["used.yml"], "namePrefix": f"{folder.rpartition('/')[2]}-"})
    project.write(f"{folder}/used.yml", config_map("used"))
    project.write(f"{folder}/unused.yml", config_map("unused"))


def names(kube):
    return kube.versions("ConfigMap").keys() - {"kube-root-ca.crt"}


@pytest.mark.usefixtures("kubectl")
@pytest.mark.parametrize("way", ["-eoperatorless_direct=true", "-eoperatorless_direct=false"])
def test_a_kustomization_is_built_however_it_is_reached(project, kube, way):
    write_base(project, "one")
    write_base(project, "two", "Kustomization")
    write_base(project, "app/deep/three", "kustomization.yml")
    write_base(project, "app/base")
    project.write("app/overlay/kustomization.yaml", {"resources": ["../base"], "nameSuffix": "-live"})
    project.write("app/plain.yml", config_map("plain"))
    project.write("app/flux/kustomization.yaml", manifest("Widget", "object", "test.example/v1"))
    apply(project, kube, ["one", "two/Kustomization", "app", "one/unused.yml"], way)
    assert names(kube) == {"one-used", "two-used", "three-used", "base-used-live", "plain", "unused"}
    assert kube.get("Widget", "object")


def test_kustomize_is_preferred_to_kubectl(project, kube, tools):
    scripts = {"kustomize": f'[ "$1" = build ] && exec "{kube.plane.bin}/kubectl" kustomize "$2"', "kubectl": "exit 1"}
    for name, script in scripts.items():
        (tools / name).write_text(f"#!/bin/sh\n{script}\n")
        (tools / name).chmod(0o755)
    write_base(project, "one")
    apply(project, kube, "one")
    assert names(kube) == {"one-used"}


@pytest.mark.usefixtures("tools")
def test_without_a_tool_nothing_is_written(project, empty):
    write_base(project, "app/one")
    project.write("plain.yml", config_map("plain"))
    mark = empty.plane.audit_mark()
    output = apply(project, empty, ["plain.yml", "app"], create_namespace=True, installer_role="view", fails=True)
    assert (
        "app/one/kustomization.yaml: it is a kustomization, and neither kustomize nor kubectl is on the PATH" in output
    )
    assert empty.writes_since(mark) == []


@pytest.mark.exhaustive
@pytest.mark.usefixtures("kubectl")
def test_a_build_that_fails_shows_no_secret_and_prunes_nothing(project, kube):
    secret = secrets.token_hex(16)
    project.write("old.yml", config_map("old"))
    apply(project, kube, "old.yml", name="app", prune=True)
    project.write("app/literal/kustomization.yaml", {"secretGenerator": [{"name": "a", "literals": [secret]}]})
    with pytest.raises(KubectlError, match=secret):
        kube.plane.kubectl("kustomize", str(project.folder / "app/literal"))
    project.write("app/missing/kustomization.yaml", {"resources": ["nowhere.yml"]})
    project.write("app/ping/kustomization.yaml", {"resources": ["../pong"]})
    project.write("app/pong/kustomization.yaml", {"resources": ["../ping"]})
    project.write("app/template/kustomization.yaml.j2", {"resources": ["used.yml"]})
    project.write("app/template/patch.yml", config_map("patch"))
    output = apply(project, kube, "app", "-vvvv", name="app", prune=True, fails=True)
    assert_no_leak(output, [secret])
    for words in (
        f"app/literal/kustomization.yaml: the build failed; run `kubectl kustomize {project.folder}/app/literal`",
        "app/missing/kustomization.yaml: the build failed, as a file that it names is missing",
        "app/ping/kustomization.yaml: the build failed",
        "app/template/kustomization.yaml.j2: a kustomization cannot be a template",
    ):
        assert words in output
    assert names(kube) == {"old", "app-applyset"}
