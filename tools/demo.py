"""`make demo`: runs the example and a chart twice on a throwaway cluster, and shows what came of it."""

import json
import signal
import sys
import tempfile
from pathlib import Path

from tests.support.ansible import REPOSITORY, Project
from tests.support.certificates import openssl
from tests.support.example import issue_certificate, set_up_example
from tests.support.kube import Kube
from tools.cluster.binaries import helm_folder
from tools.cluster.control_plane import ControlPlane
from tools.cluster.kubectl import Kubectl

CHART = REPOSITORY / "molecule/shared/files/cache"


def main():
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    heading("Starting etcd, kube-apiserver and kube-controller-manager on loopback (the first time, downloading them)")
    with tempfile.TemporaryDirectory() as folder, ControlPlane(Path(folder, "cluster")) as plane:
        kube, project = Kube(plane, "demo"), Project(Path(folder, "user"))
        add_chart(project, set_up_example(project, kube))
        issue_certificate(kube)

        run_site("First run", project, kube)
        if run_site("Second run", project, kube):
            sys.exit("The second run should only have read.")

        heading("What was made")
        kinds = "secrets,configmaps,serviceaccounts,deployments,daemonsets,clusterrolebindings"
        print(plane.kubectl("get", kinds, "--all-namespaces", "--selector=app.kubernetes.io/managed-by=operatorless"))

        show_the_application(kube)

        show_the_chart(project, kube)

        heading("Calling the API server with the generated kubeconfig")
        generated = Kubectl(plane.bin, project.write("generated", kube.secret("workload-kubeconfig")["kubeConfig"]))
        print("It knows us as:", json.loads(generated("auth", "whoami", "-ojson"))["status"]["userInfo"]["username"])


def add_chart(project, variables):
    ours = {"name": "database", "key": "password", "path": "/databasePassword"}
    chart = {"ref": str(CHART), "values": {"size": "{{ size | default('64mb') }}"}, "values_from": [ours]}
    variables["workloads_items"].append({"name": "cache", "namespace": "demo", "chart": {**chart, "on_random": "keep"}})
    project.write("vars.yml", variables)
    project.environment["PATH"] = f"{helm_folder()}:{project.environment['PATH']}"


def show_the_chart(project, kube):
    heading("Upgrading the Helm chart cache, which draws a password at each render: -e size=128mb")
    before = kube.secret("cache")
    for playbook in ("plan", "site"):
        print(f"$ ansible-playbook operatorless.k8s.{playbook}")
        print(*project.playbook(playbook, "-esize=128mb", "--tags=workloads").summary, "", sep="\n")
    if before != kube.secret("cache") or before["database-password"] != kube.secret("database")["password"]:
        sys.exit("The chart should have kept its own password, and have ours.")
    print("It has kept its own password, and has the one that was generated for the database.")


def show_the_application(kube):
    heading("The application shop: what its pods roll for, and what openssl makes of its certificate")
    print(*kube.get("Deployment", "shop")["spec"]["template"]["metadata"]["annotations"], sep="\n")
    files = {"shop-tls": kube.secret("shop-tls")["tls.crt"], **kube.get("ConfigMap", "internal-bundle")["data"]}
    print(
        openssl("x509", "-in", "shop-tls", "-noout", "-issuer", "-enddate", "-ext", "subjectAltName", files=files),
        end="",
    )
    print(
        openssl("verify", "-x509_strict", "-purpose", "sslserver", "-CAfile", "ca.crt", "shop-tls", files=files), end=""
    )


def run_site(title, project, kube):
    heading(f"{title}: ansible-playbook operatorless.k8s.site -e @vars.yml")
    mark = kube.plane.audit_mark()
    run = project.playbook("site")
    writes = kube.writes_since(mark)
    print(*run.summary, sep="\n")
    print(f"\nchanged={run.recap()['changed']}, and the audit log shows {len(writes)} write requests")
    return writes


def heading(text):
    print(f"\n== {text}\n", flush=True)


if __name__ == "__main__":
    main()
