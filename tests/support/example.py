"""examples/vars.yml, as a user would set it up, for the demo and the playbooks' tests."""

import shutil

import yaml

from tests.support.ansible import REPOSITORY
from tests.support.objects import certificate_data


def set_up_example(project, kube):
    """Copy the example, aim it at the test's cluster and namespace, and return its variables."""
    shutil.copytree(REPOSITORY / "examples", project.folder, dirs_exist_ok=True)
    variables = yaml.safe_load((project.folder / "vars.yml").read_text())
    for item in (item for items in variables.values() for item in items):
        item["namespace"] = item["namespace"].replace("demo", "{}").replace("node-ca", "{}-ca").format(kube.namespace)
    variables.update(operatorless_connection={"kubeconfig": str(kube.plane.kubeconfig)}, workload_server=kube.plane.url)
    project.write("vars.yml", variables)
    return variables


def issue_certificate(kube, **validity):
    """Do the part of the certificate issuer that the example's kubeconfig waits for."""
    if kube.get("Namespace", kube.namespace) is None:
        kube.create("Namespace", kube.namespace)
    kube.put_secret("workload-app-operator-api", certificate_data(kube.plane.authority, **{"days": 90, **validity}))
