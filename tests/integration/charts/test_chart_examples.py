"""examples/charts and the page on charts, with charts of our own in the place of published ones."""

import re
import shutil

import pytest
import yaml

from tests.integration.backup.test_backup import OPEN
from tests.support.ansible import REPOSITORY
from tests.support.charts import SETTINGS, Charts, published, serving, write_chart
from tests.support.leaks import assert_no_leak
from tests.support.objects import config_map, deployment, manifest
from tests.support.recipes import yaml_blocks
from tools.cluster.binaries import helm_folder

pytestmark = pytest.mark.exhaustive


@pytest.fixture
def publish(project, kube, tmp_path):
    project.environment.update(
        KUBECONFIG=str(kube.plane.kubeconfig), PATH=f"{helm_folder()}:{project.environment['PATH']}"
    )

    def files_of(name, version, *templates):
        folder = write_chart(tmp_path / "published" / name, *templates, version=version)
        return published(name, version, Charts(kube, tmp_path, "helm4").package(folder))

    return files_of


def test_the_example_installs_rotates_and_recovers(project, kube, publish, pods):
    def site(*flags):
        return project.playbook("site", f"-egrafana_repo=http://{address}", OPEN, "--diff", *flags)

    shutil.copytree(REPOSITORY / "examples/charts", project.folder, dirs_exist_ok=True)
    project.write("vars.yml", (project.folder / "vars.yml").read_text().replace("monitoring", kube.namespace))
    project.write("password", "a Vault password")
    key = manifest("Secret", "env", stringData={"key": "{{ .Values.envRenderSecret.GF_SECURITY_SECRET_KEY }}"})
    names = "admin.existingSecret", "envValueFrom.GF_DATABASE_USER.secretKeyRef.name"
    web = deployment("grafana", envFrom=[{"secretRef": {"name": f"{{{{ .Values.{name} }}}}"}} for name in names])
    with serving(publish("grafana", "12.11.1", key, web)) as (address, _):
        output = site("--check").output + site().output + site("-elogin_rotation=1").output
        before = kube.secrets()
        assert (before["env"]["key"], before["login"]["username"]) == (
            before["grafana-admin"]["secret-key"],
            "grafana_b",
        )
        assert pods.count("set-users") == 3
        for name in before:
            kube.delete("Secret", name)
        output += site("-elogin_rotation=1").output

    kept = "internal", "grafana-admin", "database", "login", "env"
    assert [kube.secret(name) for name in kept] == [before[name] for name in kept]
    assert_no_leak(output, [before["env"]["key"], before["login"]["password"]])


def test_the_pages_variables(project, kube, publish):
    blocks = yaml_blocks(REPOSITORY / "docs/guides/charts.md")
    database = manifest("Secret", "db", stringData={"password": "{{ .Values.database.password }}"})
    install = yaml.safe_dump_all([config_map("first"), config_map("second", {"text": "{{ stays }}"})])
    files = {**publish("shop", "1.0.0", SETTINGS, database), "/v1.0.0/install.yaml": ("text/yaml", install.encode())}
    with serving(files) as (address, _):
        variables = "".join(blocks).replace("https://charts.example.org", f"http://{address}")
        project.write("vars.yml", re.sub(r" namespace: \w+", f" namespace: {kube.namespace}", variables))
        project.playbook("site")

    assert kube.secret("db") == kube.secret("shop-database")
    assert kube.get("ConfigMap", "shop")["data"]["greeting"] == "welcome"
    assert kube.get("ConfigMap", "second")["data"] == {"text": "{{ stays }}"}
