"""Helm is the judge: random charts and steps give with us what they give with Helm, but for the docs' table.

OPERATORLESS_SEQUENCES sets how many sequences there are.
"""

import json
import os
import random
from collections import Counter

import pytest

from tests.integration.charts.test_chart_habits import ONCE, only_if
from tests.support.charts import LOOKED_UP, MODULE, SETTINGS, Charts, comparable, hook, hook_pod
from tests.support.kube import Kube
from tests.support.kubelet import running_pods
from tests.support.objects import config_map, deployment, job, manifest
from tools.cluster.binaries import HELMS
from tools.cluster.waiting import wait_until

pytestmark = pytest.mark.exhaustive

SEQUENCES = int(os.environ.get("OPERATORLESS_SEQUENCES", "4"))
STEPS = 4
KINDS = ("ConfigMap", "Secret", "ServiceAccount", "Deployment", "Job", "Pod")
EVENTS = [f"{when}-{event}" for when in ("pre", "post") for event in ("install", "upgrade", "rollback", "delete")]
POLICIES = (None, "before-hook-creation,hook-succeeded", "before-hook-creation,hook-failed")


def listing(*items):
    return {"apiVersion": "v1", "kind": "List", "metadata": {"name": "all"}, "items": list(items)}


HABITS = [
    LOOKED_UP,
    manifest("Secret", "drawn", stringData={"password": "{{ randAlphaNum 24 }}", "user": "{{ .Values.greeting }}"}),
    config_map("instance", {"password": "{{ uuidv4 }}", "revision": "{{ .Release.Revision }}"}),
    only_if(ONCE[0].replace("db", "once"), json.dumps(manifest("Secret", "once", stringData={"password": "x"}))),
    only_if(ONCE[1], json.dumps(config_map("first"))),
    "kind: ConfigMap\napiVersion: v1\nmetadata: {name: lease}\ndata:\n  a: b\n" + only_if(ONCE[1], "  leader: nobody"),
    "kind: ServiceAccount\napiVersion: v1\nmetadata: {name: short, labels: {empty: }}\nautomountServiceAccountToken: n",
    job("run-{{ .Release.Revision }}"),
    deployment("web", env=[{"name": "GREETING", "value": "{{ .Values.greeting }}"}]),
    listing(config_map("listed"), hook(config_map("no-hook"), "pre-delete")),
    {**config_map("stays"), "metadata": {"name": "stays", "annotations": {"helm.sh/resource-policy": "keep"}}},
]


class Sequence:
    def __init__(self, generator, ours, helms):
        self.random, self.ours, self.helms = generator, ours, helms
        self.is_installed = self.has_failed = False
        self.counts, self.left_by_helm = Counter(), set()

    def step(self, number):
        steps = [self.upgrade] * 2 + [self.fail, self.fail_and_roll_back, self.roll_back_by_hand, self.remove]
        step = self.random.choice(steps) if self.is_installed else self.install
        self.counts[step.__name__] += 1
        step({"greeting": f"number-{number}"})

    def install(self, values):
        self.upgrade(values)
        self.is_installed = True

    def upgrade(self, values):
        self._draw_chart()
        self._with_helm(values)
        self.ours(MODULE, chart={"values": values, "on_random": "keep"})
        self.ours.only_reads(MODULE, chart={"values": values})

    def fail(self, values, **more):
        self._draw_chart(hook_pod("hook-check", self.random.choice(["pre-upgrade", "post-upgrade"])))
        values, self.has_failed = {**values, "hook-check": "fails"}, True
        self._with_helm(values, fails=True)
        self.ours.fails(MODULE, "hook-check", chart={"values": values, "on_random": "keep", **more})

    def fail_and_roll_back(self, values):
        self.fail(values, on_failure="rollback")
        deployed = max(number for number, status in self.helms.history().items() if status == "deployed")
        self._roll_back_with_helm(deployed)

    def roll_back_by_hand(self, _values):
        target = self.random.choice([number for number, status in self.helms.history().items() if status != "failed"])
        self._roll_back_with_helm(target)
        self.ours.helm("rollback", "app", target)

    def remove(self, _values):
        self.helms.helm("uninstall", "app")
        self.ours(MODULE, state="withdrawn")
        self.is_installed = False

    def _roll_back_with_helm(self, number):
        """Helm cannot where an object of that revision exists and the newest lacks it. That ends the sequence."""
        try:
            self.helms.helm("rollback", "app", number)
        except AssertionError as error:
            if "with the name" not in str(error) and "not in original release" not in str(error):
                raise
            raise HelmCannot from None

    def _draw_chart(self, *more):
        hooks = [
            hook_pod(
                f"hook-{name}",
                ",".join(self.random.sample(EVENTS, 2)),
                weight=self.random.choice([-1, 0, 5]),
                policy=self.random.choice(POLICIES),
            )
            for name in self.random.sample("abc", self.random.randint(0, 2))
        ]
        self.ours.write(SETTINGS, *(each for each in HABITS if self.random.random() < 0.6), *hooks, *more)

    def _with_helm(self, values, **options):
        self.helms.helm("upgrade", "--install", "app", self.ours.folder, "-f-", stdin=json.dumps(values), **options)


class HelmCannot(Exception):
    pass


def objects_in(kube):
    """Return the chart's objects, without the values that are random."""
    found = {}
    for kind, live in ((listed, each) for listed in KINDS for each in kube.list(listed)):
        name = live["metadata"]["name"]
        is_anothers = name in ("default", "kube-root-ca.crt") or name.startswith(("app-", "sh.helm.", "web-"))
        if not (is_anothers or live["metadata"].get("ownerReferences") or live["metadata"].get("deletionTimestamp")):
            text = json.dumps(comparable(live)).replace(kube.namespace, "NAMESPACE")
            found[kind, name] = body = json.loads(text)
            if "password" in body.get("data", ()):
                body["data"]["password"] = "random"
    return found


def assert_alike(sequence, ours, helms):
    """Each exception is a row of the table "Where it differs from Helm"."""
    in_manifest = sequence.helms.helm("get", "manifest", "app") if sequence.is_installed else ""
    for kind, name in helms.keys() - ours.keys():
        is_left_by_a_hook = name.startswith("hook-")
        is_left_by_a_failure = sequence.has_failed and (
            name not in in_manifest or (kind, name) in sequence.left_by_helm
        )
        assert is_left_by_a_hook or is_left_by_a_failure, (kind, name)
    # A later revision may name one again, and fail before it is applied.
    sequence.left_by_helm = helms.keys() - ours.keys()
    is_not_yet_pruned = sequence.is_installed and list(sequence.helms.history().values())[-1] == "failed"
    assert is_not_yet_pruned or {kind for kind, _ in ours.keys() - helms.keys()} <= {"Secret"}
    for key in ours.keys() & helms.keys():
        is_written_by_item = key[0] == "Secret" and key[1] not in in_manifest
        assert is_written_by_item or key[0] == "Pod" or ours[key] == helms[key], key


@pytest.mark.parametrize("seed", range(SEQUENCES))
def test_a_random_sequence_gives_what_it_gives_with_helm(kube, tmp_path, seed, record_property):
    helm = list(HELMS)[seed % len(HELMS)]
    other = Kube(kube.plane, kube.create("Namespace", f"{kube.namespace}-helm")["metadata"]["name"])
    wait_until(lambda: other.get("ServiceAccount", "default"), "the namespace's account")
    sequence = Sequence(random.Random(seed), Charts(kube, tmp_path, helm), Charts(other, tmp_path, helm))
    with running_pods(kube.plane, kube.namespace) as ours, running_pods(kube.plane, other.namespace) as helms:
        for number in range(STEPS):
            try:
                sequence.step(number)
            except HelmCannot:
                sequence.counts["ended by a rollback that Helm cannot do"] += 1
                break
            assert_alike(sequence, objects_in(kube), objects_in(other))
            hook_runs = [[name for name in started if name.startswith("hook-")] for started in (ours, helms)]
            assert hook_runs[0] == hook_runs[1]
            if sequence.is_installed:
                assert sequence.ours.history() == sequence.helms.history()
    for name, count in {**sequence.counts, "hook runs": len(hook_runs[0])}.items():
        record_property(name, count)
