"""examples/charts and the page on charts, with charts of our own in the place of published ones."""

import re
import shutil

import pytest
import yaml

from tests.cluster.binaries import helm_folder
from tests.support.ansible import REPOSITORY
from tests.support.charts import SETTINGS, Charts, published, serving, write_chart
from tests.support.leaks import assert_no_leak
from tests.support.objects import config_map, deployment, manifest


@pytest.fixture
def publish(project, kube, tmp_path):
    project.environment.update(
        KUBECONFIG=str(kube.plane.kubeconfig), PATH=f"{helm_folder()}:{project.environment['PATH']}"
    )

    def files_of(name, version, *templates):
        folder = write_chart(tmp_path / "published" / name, *templates, version=version)
        return published(name, version, Charts(kube, tmp_path, "helm4").package(folder))

    return files_of


def test_the_example_gives_the_chart_our_secrets(project, kube, publish):
    shutil.copytree(REPOSITORY / "examples/charts", project.folder, dirs_exist_ok=True)
    project.write("vars.yml", (project.folder / "vars.yml").read_text().replace("monitoring", kube.namespace))
    key = manifest("Secret", "env", stringData={"key": "{{ .Values.envRenderSecret.GF_SECURITY_SECRET_KEY }}"})
    web = deployment("grafana", envFrom=[{"secretRef": {"name": "{{ .Values.admin.existingSecret }}"}}])
    with serving(publish("grafana", "10.5.15", key, web)) as (address, _):
        repo = f"-egrafana_repo=http://{address}"
        output = "".join(project.playbook("site", repo, "--diff", *flags).output for flags in (["--check"], []))

    ours = kube.secret("grafana-admin")
    assert kube.secret("env") == {"key": ours["secret-key"]}
    assert list(kube.get("Deployment", "grafana")["spec"]["template"]["metadata"]["annotations"]) == [
        "checksum.operatorless.k8s/grafana-admin"
    ]
    assert_no_leak(output, [ours["secret-key"], ours["admin-password"]])
    assert project.playbook("site", repo).recap()["changed"] == 0


def test_the_pages_variables(project, kube, publish):
    blocks = re.findall(r"^```yaml\n(.*?)^```", (REPOSITORY / "docs/charts.md").read_text(), re.DOTALL | re.MULTILINE)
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
