"""Runs a job as AWX does: through ansible-runner, with a Kubernetes credential and a survey's answers."""

import json
import shutil
from dataclasses import dataclass
from itertools import count

from tests.support.ansible import REPOSITORY
from tests.support.backups import VAULT_PASSWORD

EXAMPLE = REPOSITORY / "examples/awx"
SURVEY = json.loads((EXAMPLE / "survey.json").read_text())["spec"]
CREDENTIAL_TYPE = json.loads((EXAMPLE / "credential-type.json").read_text())


@dataclass(frozen=True)
class Job:
    events: list
    stdout: str

    @property
    def stats(self):
        return next(event["event_data"] for event in self.events if event["event"] == "playbook_on_stats")

    @property
    def report(self):
        """What AWX shows as the job's artifacts, for the example's one host."""
        (report,) = self.stats["artifact_data"]["operatorless_report"].values()
        return report

    @property
    def log(self):
        return json.dumps(self.events) + self.stdout


class JobTemplate:
    """The example project. A Project's root is laid out as ansible-runner's private data folder."""

    def __init__(self, project, plane, token, repository):
        self.project, self.plane, self.token, self.repository = project, plane, token, repository
        self.vault_password = project.write("password", VAULT_PASSWORD)
        self._numbers = count(1)
        shutil.copytree(EXAMPLE, project.folder, dirs_exist_ok=True)
        (project.root / "env").mkdir()

    def launch(self, playbook, answers, *options, inventory="inventory.yml", fails=False):
        credential = {
            "K8S_AUTH_HOST": self.plane.url,
            "K8S_AUTH_API_KEY": self.token,
            "K8S_AUTH_VERIFY_SSL": "True",
            "K8S_AUTH_SSL_CA_CERT": str(self.plane.ca_file),
            "ANSIBLE_VAULT_PASSWORD_FILE": str(self.vault_password),
        }
        answers = {**answers, **dict.fromkeys(CREDENTIAL_TYPE["injectors"]["extra_vars"], self.repository)}
        root, number = self.project.root, str(next(self._numbers))
        (root / "env/envvars").write_text(json.dumps(credential))
        # AWX marks answers as unsafe, so that none is taken for a template.
        (root / "env/extravars").write_text(
            "".join(f"{name}: !unsafe {json.dumps(answer)}\n" for name, answer in answers.items())
        )
        job = f"--ident={number}", f"--playbook={playbook}", f"--inventory={self.project.folder / inventory}"
        self.project.command("ansible-runner", "run", root, *job, *options, fails=fails)

        artifacts = root / "artifacts" / number
        assert (artifacts / "status").read_text() == ("failed" if fails else "successful")
        events = [json.loads(file.read_text()) for file in (artifacts / "job_events").iterdir()]
        return Job(events, (artifacts / "stdout").read_text())


def service_account_token(kube):
    """Return the token of a new cluster administrator, who is named after the test's namespace."""
    name = kube.namespace
    kube.create("ServiceAccount", name, namespace="default")
    subject = {"kind": "ServiceAccount", "name": name, "namespace": "default"}
    kube.create(
        "ClusterRoleBinding", name, roleRef={"kind": "ClusterRole", "name": "cluster-admin"}, subjects=[subject]
    )
    return kube.plane.kubectl("create", "token", name, "--namespace=default").strip()
