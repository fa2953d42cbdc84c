"""Draws the variables of a site whose roles depend on each other, and changes them and the cluster."""

from collections import Counter

from tests.support.kube import encoded
from tests.support.objects import config_map, deployment, manifest, pod_spec

SECRETS = ("web", "client", "guest", "db", "config", "events-auth-token", "edge-kubeconfig", "mirror", "given")
MAPS = ("settings", "ca-bundle", "juno-peers", "extra")
# What `site` can make again without a backup.
REPLACEABLE = (
    *(("Secret", name) for name in ("web", "client", "guest", "edge-kubeconfig", "mirror", "given")),
    *(("ConfigMap", name) for name in ("settings", "juno-peers", "image-registry-certificates")),
    *(("Deployment", name) for name in ("legacy", "app-0", "app-1")),
)
SOURCES = (
    ("db", "password"),
    ("db", "url"),
    ("web", "tls.key"),
    ("guest", "ca.crt"),
    ("given", "word"),
    ("events-auth-token", "auth-token.yaml"),
    ("edge-kubeconfig", "kubeConfig"),
)
NUMBERS = (
    "web",
    "client",
    "guest",
    "holder",
    "db",
    "config",
    "events",
    "juno",
    "settings",
    "given",
    "server",
    "image",
    "user",
)
SWITCHES = ("configured", "follows-ca", "extra", "selector", "restarts-db", "restarts-web", "restarts-events", "label")


class RandomSite:
    def __init__(self, kube, generator):
        self.kube, self.random = kube, generator
        self.numbers, self.stage = Counter(), "retire"
        self.switches = {name: generator.choice([True, False]) for name in SWITCHES}
        self.inputs = {name: self._draw_inputs() for name in ("app-0", "app-1")}
        self.sources = generator.sample(SOURCES, 3)

    def change(self):
        """Make one change, and say which."""
        kinds = (self._raise, self._raise, self._switch, self._rotate_the_ca, self._rewire, self._delete, self._edit)
        return self.random.choice(kinds)()

    def variables(self):
        items = {
            "installer": self._installer(),
            "certificates": self._certificates(),
            "cosmos_nodes": [{"name": "juno", "replicas": 2 + self.numbers["juno"] % 2}],
            "scylla_agent": [self._agent()],
            "cluster_access": [self._kubeconfig()],
            "registry_trust": [{"registries": self._registries()}],
            "generated_secrets": self._generated(),
            "workloads": [self._workloads(name) for name in self.inputs],
        }
        place = {"namespace": self.kube.namespace}
        return {
            "operatorless_connection": {"kubeconfig": str(self.kube.plane.kubeconfig)},
            **{f"{role}_items": [{**item, **place} for item in each] for role, each in items.items()},
        }

    def _raise(self):
        self.numbers[name := self.random.choice(NUMBERS)] += 1
        return f"raise {name}"

    def _switch(self):
        name = self.random.choice(SWITCHES)
        self.switches[name] = not self.switches[name]
        return f"switch {name}"

    def _rotate_the_ca(self):
        self.numbers["ca"] += self.stage == "retire"
        self.stage = self.random.choice(["trust", "sign", "retire"] if self.stage == "retire" else ["sign", "retire"])
        return f"rotate to {self.stage}"

    def _rewire(self):
        name = self.random.choice([*self.inputs, "mirror"])
        if name == "mirror":
            self.sources = self.random.sample(SOURCES, 3)
        else:
            self.inputs[name] = self._draw_inputs()
        return f"rewire {name}"

    def _delete(self):
        kind, name = self.random.choice(REPLACEABLE)
        if self.kube.get(kind, name):
            self.kube.delete(kind, name)
        return f"delete {kind} {name}"

    def _edit(self):
        kind, name, data = self.random.choice(
            [
                ("ConfigMap", "settings", {"number": "edited"}),
                ("Secret", "given", encoded({"word": "edited"})),
                ("Secret", "web", encoded({"tls.crt": "edited"})),
                ("Secret", "db", encoded({"url": f"edited {self.random.random()}"})),
            ]
        )
        if self.kube.get(kind, name):
            self.kube.patch(kind, name, {"data": data})
        return f"edit {kind} {name}"

    def _draw_inputs(self):
        return self.random.sample(SECRETS, 4), self.random.sample(MAPS, 2)

    def _restart(self, name):
        return {"restart": [{"kind": "Deployment", "name": "legacy"}] if self.switches[f"restarts-{name}"] else []}

    def _installer(self):
        manifests = [
            config_map("settings", {"number": str(self.numbers["settings"])}),
            manifest("Secret", "given", stringData={"word": f"word-{self.numbers['given']}"}),
            deployment("legacy"),
            *([config_map("extra")] if self.switches["extra"] else []),
        ]
        fixed = config_map("fixed", {"number": str(self.numbers["settings"] + self.numbers["user"])}, immutable=True)
        patch = manifest("ConfigMap", "settings", data={"patched": str(self.numbers["image"])})
        return [
            {"name": "base", "prune": True, "manifests": manifests},
            {"name": "patch", "patch": True, "manifests": [patch]},
            {"name": "fixed", "recreate": True, "manifests": [fixed]},
        ]

    def _certificates(self):
        def certificate(name, **more):
            return {"name": name, "dns_names": [f"{name}-{self.numbers[name]}.example"], **more}

        rotation = {"rotation": self.numbers["ca"], "rotate_until": self.stage}
        own = [certificate("web", **self._restart("web")), certificate("client", usages=["client"])]
        return [
            {"name": "ca", "external": True, "certificates": [certificate("guest")]},
            {"name": "ca", "certificates": own, **rotation},
            {"name": "other", "certificates": [certificate("holder")], "labels": {"holder": "edge"}},
        ]

    def _agent(self):
        source = {"config_secret": "config"} if self.switches["configured"] else {}
        return {"name": "events", "rotation": self.numbers["events"], **source, **self._restart("events")}

    def _kubeconfig(self):
        by_label = {"selector": "holder in (edge), operatorless.k8s/ca, !nothing"}
        return {
            "name": "edge",
            "server": f"api-{self.numbers['server']}.example",
            "cert_secret": by_label if self.switches["selector"] else {"name": "client"},
            "labels": {"team": "a"} if self.switches["label"] else {},
        }

    def _registries(self):
        follows = {"ca_from": f"{self.kube.namespace}/ca"}
        return {"registry.example": follows if self.switches["follows-ca"] else self.kube.plane.authority.cert_pem}

    def _generated(self):
        database = {
            "user": {"value": f"user-{self.numbers['user']}"},
            "password": {"generate": "password", "rotation": self.numbers["db"]},
            "url": {"format": "${user}:${password}"},
        }
        config = {
            "token": {"generate": "password", "rotation": self.numbers["config"]},
            "scylla-manager-agent.yaml": {"format": "auth_token: x${token}"},
        }
        # A configured token makes this role run before the agent's and the kubeconfig's.
        late = ("events-auth-token", "edge-kubeconfig") if self.switches["configured"] else ()
        copies = {key: {"from": {"name": name}} for name, key in self.sources if name not in late}
        return [
            {"name": "mirror", "fields": copies},
            {"name": "db", "fields": database, **self._restart("db")},
            {"name": "config", "fields": config},
        ]

    def _workloads(self, name):
        secrets, maps = self.inputs[name]
        app = deployment(name, image=f"app:{self.numbers['image']}")
        pod_spec(app)["containers"][0]["envFrom"] = [
            *({"secretRef": {"name": each}} for each in secrets),
            *({"configMapRef": {"name": each, "optional": True}} for each in maps),
        ]
        return {"name": name, "prune": True, "manifests": [app]}
