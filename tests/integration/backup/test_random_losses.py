"""Random days in the life of a cluster that other people use too. OPERATORLESS_DAYS sets how many."""

import json
import os
import random

import pytest

from tests.support.backups import Backups
from tests.support.objects import config_map, deployment, manifest, pod_spec

pytestmark = pytest.mark.exhaustive

SETS = "backing_resources"
DAYS = int(os.environ.get("OPERATORLESS_DAYS", "6"))
STEPS = 25
THEIR_PASSWORD = "made by hand"


def choices(version):
    """Return the manifests that a set may have, by object. They include some that it must be refused."""
    web = deployment("their-web", env=[{"name": "OURS", "value": version}])
    fragment = {"replicas": 2, "template": {"spec": {"containers": [{"name": "main", "image": f"app:{version}"}]}}}
    return [
        [config_map("ours", {"a": version}, immutable=True)],
        [deployment("ours", args=[version])],
        [manifest("Secret", "ours", stringData={"a": version}, immutable=True)],
        [config_map("their-map", {"ours": version}), config_map("their-map", {"theirs": version})],
        [config_map("kubectl-map", {"ours": version})],
        [config_map("their-fixed-map", {"theirs": version}, immutable=True)],
        [
            manifest("Deployment", "their-web", "apps/v1", metadata={"labels": {"ours": version}}),
            manifest("Deployment", "their-web", "apps/v1", spec=fragment),
            {**web, "spec": {**web["spec"], "selector": {"matchLabels": {"app": "their-web", "x": version}}}},
            web,
        ],
        [manifest("ServiceAccount", "kubectl-account", metadata={"labels": {"ours": version}})],
        [manifest("Secret", "their-secret", stringData={"ours": version})],
        [
            manifest("Secret", name, stringData={key: version}, **fields)
            for name, key in (("app", "user"), ("app", "generated"), ("events-auth-token", "auth-token.yaml"))
            for fields in ({}, {"type": "test.example/other"})
        ],
    ]


class World:
    def __init__(self, operate, kube, generator, switches):
        self.operate, self.kube, self.random = operate, kube, generator
        self.switches = switches
        self.backups = Backups(kube)
        self.sets = {name: {"manifests": []} for name in ("first", "second")}
        self.rotations = {"generated": 0, "hand-made": 0, "token": 0}
        self.theirs = self._let_others_write()
        self.converge_secrets()
        self.values = self.write_once_values()

    def site(self):
        self.converge_secrets()
        for name, options in self.sets.items():
            self.attempt(SETS, name=name, prune=True, **options)

    def change_a_set(self):
        offered = choices(str(self.random.randrange(3)))
        manifests = [self.random.choice(each) for each in offered if self.random.random() < 0.4]
        flags = {self.random.choice(self.switches): self.random.random() < 0.7}
        self.sets[self.random.choice(list(self.sets))] = {"manifests": manifests, **flags}
        self.site()

    def prune(self):
        options = self.sets[self.random.choice(list(self.sets))]
        options["manifests"] = [each for each in options["manifests"] if self.random.random() < 0.3]
        self.site()

    def teardown(self):
        for name, options in reversed(self.sets.items()):
            self.attempt(SETS, name=name, prune=True, **options, state="withdrawn")

    def rotate(self):
        key = self.random.choice(list(self.rotations))
        self.rotations[key] += 1
        self.converge_secrets()
        rotated = self.write_once_values()[key]
        assert rotated != self.values[key]
        self.values[key] = rotated

    def lose_and_restore(self):
        self.backups.save(**self._items())
        self.kube.delete("Secret", self.random.choice(["app", "events-auth-token", "juno-node-key-0"]))
        self.backups.restore(**self._items())

    def converge_secrets(self):
        for module, (item,) in zip(
            ("node_key_secret", "agent_token", "generated_secret"), self._items().values(), strict=True
        ):
            self.operate(module, **item)

    def attempt(self, module, **options):
        assert "as a bug" not in self.operate.attempt(module, **options).get("msg", "")

    def write_once_values(self):
        secrets = self.kube.secrets()
        return {
            "node key": secrets["juno-node-key-0"]["node_key.json"],
            "token": secrets["events-auth-token"]["auth-token.yaml"],
            **{key: secrets["app"][key] for key in ("generated", "hand-made")},
        }

    def check(self):
        assert self.write_once_values() == self.values
        assert THEIR_PASSWORD in (self.values["hand-made"], (self.kube.secret("app-replaced") or {}).get("hand-made"))
        for made in self.theirs:
            live = self.kube.get(made["kind"], made["metadata"]["name"])
            assert live, made["metadata"]["name"]
            assert live["metadata"]["uid"] == made["metadata"]["uid"]
            assert paths(made) <= paths(live)

    def _items(self):
        place = {"namespace": self.kube.namespace}
        fields = {key: {"generate": "password", "rotation": self.rotations[key]} for key in ("generated", "hand-made")}
        return {
            "node_keys": [{**place, "name": "juno"}],
            "agent_tokens": [{**place, "name": "events", "rotation": self.rotations["token"]}],
            "generated_secrets": [{**place, "name": "app", "fields": fields}],
        }

    def _let_others_write(self):
        web = deployment("their-web", env=[{"name": "THEIRS", "value": "1"}])
        web["spec"]["paused"] = True
        pod_spec(web)["containers"].append({"name": "sidecar", "image": "proxy:1"})
        by_tools = [
            web,
            config_map("their-map", {"theirs": "x", "more": "x"}),
            config_map("their-fixed-map", {"theirs": "x", "more": "x"}, immutable=True),
            manifest("Secret", "their-secret", stringData={"theirs": "x"}),
        ]
        by_kubectl = [config_map("kubectl-map", {"theirs": "x"}), manifest("ServiceAccount", "kubectl-account")]
        for each in by_tools:
            self.kube.add(each, manager="helm")
        self.kube.kubectl("apply", "--validate=false", "-f-", stdin="\n".join(map(json.dumps, by_kubectl)))
        self.kube.put_secret("app", {"hand-made": THEIR_PASSWORD})
        return [self.kube.get(each["kind"], each["metadata"]["name"]) for each in (*by_tools, *by_kubectl)]


def paths(value, path=()):
    if isinstance(value, list):
        value = {item["name"]: item for item in value if isinstance(item, dict) and "name" in item}
    children = value.items() if isinstance(value, dict) else ()
    return {path, *(each for key, child in children if key != "status" for each in paths(child, (*path, key)))}


@pytest.mark.parametrize("day", range(DAYS))
def test_no_write_once_value_changes_unasked_and_nothing_foreign_disappears(operate, kube, day):
    switches = ["recreate", "patch"] if day % 2 else ["recreate"]
    world = World(operate, kube, random.Random(day), switches)
    steps = [world.site, *[world.change_a_set] * 4, world.prune, world.teardown, world.rotate, world.lose_and_restore]
    for step in world.random.choices(steps, k=STEPS):
        print(step.__name__, world.sets)
        step()
        world.check()
    world.teardown()
    world.check()
    # A set that has once been a patch has given up its objects.
    assert "patch" in switches or not any(kube.get(kind, "ours") for kind in ("ConfigMap", "Secret", "Deployment"))
