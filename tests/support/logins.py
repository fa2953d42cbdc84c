"""A server and its clients, played by the stand-in for a kubelet: each pod reads its Secret once, when it starts."""

from contextlib import contextmanager

from tests.support.kubelet import running_pods
from tests.support.objects import deployment, job, pod_spec

MODULE = "generated_secret"
AS_WORKLOADS = {"restart_on_change": True, "run_jobs_once": True, "wait": True, "wait_timeout": 30}
USERS = ["a", "b"]
SET_USERS = {"kind": "Job", "name": "set-users"}


def login_fields(rotation=0, **more):
    password = {"generate": "password", "users": USERS, "accepted_by": [SET_USERS], "rotation": rotation, **more}
    return {"password": password, "username": {"user_of": "password"}}


def reading(body, secret):
    pod_spec(body)["containers"][0]["envFrom"] = [{"secretRef": {"name": secret}}]
    return body


def running(name, secret):
    body = reading(deployment(name), secret)
    body["spec"]["replicas"] = 1
    return body


def shop(namespace, rotation=0, *, image="app:1", **more):
    """Return the variables of a login, a copy of it, the Job that sets it, and a client of the copy."""
    here = {"namespace": namespace, "create_namespace": True}
    copied = {key: {"from": {"name": "db"}} for key in ("username", "password")}
    set_users = reading(job("set-users", image), "db-accepted")
    return {
        "generated_secrets_items": [
            {**here, "name": "db", "fields": login_fields(rotation, **more)},
            {**here, "name": "copy", "fields": copied},
        ],
        "workloads_items": [
            {**here, "name": "server", "manifests": [set_users]},
            {**here, "name": "web", "manifests": [running("web", "copy")]},
        ],
    }


def turn(operate, kube, rotation=0, connection=None, **more):
    """Run each item once, as far as the first failure. Return the login's result."""
    variables, results = shop(kube.namespace, rotation, **more), []
    items = [(MODULE, each) for each in variables["generated_secrets_items"]]
    items += [("backing_resources", {**AS_WORKLOADS, **each}) for each in variables["workloads_items"]]
    for module, item in items:
        results.append(operate.attempt(module, **item, **(connection or {})))
        if results[-1].get("failed"):
            return results[-1]
    return results[0]


def stages(operate, kube, rotation, count, **more):
    return [turn(operate, kube, rotation, **more).stage for _ in range(count)]


class Server:
    def __init__(self, kube):
        self._kube = kube
        self.accepts = {}
        self.logins = {}
        self.refused = []

    def start(self, pod):
        container = pod["spec"]["containers"][0]
        name = container["envFrom"][0]["secretRef"]["name"]
        data = self._kube.secret(name) or {}
        if not name.endswith("-accepted"):
            self.logins[pod["metadata"]["name"]] = data.get("username"), data.get("password")
        elif container["image"] != "fails":
            self.accepts = data
        self.refused += self._refused()

    def assert_nobody_is_refused(self):
        assert self.accepts
        assert (self.refused, self._refused()) == ([], [])

    def _refused(self):
        """Return the pods, and the Secrets that a new pod could read, whose login does not work."""
        pods = {pod["metadata"]["name"] for pod in self._kube.list("Pod")}
        logins = {name: login for name, login in self.logins.items() if name in pods}
        for name, data in self._kube.secrets().items():
            if name in ("db", "copy") and "password" in data:
                logins[name] = data["username"], data["password"]
        return [name for name, (user, password) in logins.items() if self.accepts.get(user) != password]


@contextmanager
def serving(kube):
    server = Server(kube)
    with running_pods(kube.plane, kube.namespace, server.start):
        yield server
