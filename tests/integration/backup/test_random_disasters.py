"""Random losses, rotations and restores from any earlier backup, among other tools' Secrets.

No item has a safety option. OPERATORLESS_DAYS sets how many days of 25 steps.
The judge goes by what the cluster held before each step.
"""

import os
import random
import re
import time
from collections import Counter
from dataclasses import dataclass

import pytest

from tests.integration.backup.test_auto_backup import AUTOMATIC
from tests.support.backups import Backups
from tests.support.certificates import CLIENT, WEB, foreign_pair, verifies
from tests.support.kube import Kube
from tests.support.objects import certificate_data

pytestmark = pytest.mark.exhaustive

DAYS = int(os.environ.get("OPERATORLESS_DAYS", "4"))
STEPS = 25
STAGES = ("trust", "sign", "retire")
MODULES = {
    "certificates": "certificate_authority",
    "cosmos_nodes": "node_key_secret",
    "scylla_agent": "agent_token",
    "cluster_access": "kubeconfig_secret",
    "generated_secrets": "generated_secret",
}


@dataclass
class Seen:
    """What both namespaces hold."""

    secrets: dict
    maps: dict

    @property
    def outputs(self):
        """The bundle, and perhaps the certificate, of each object that follows the CA."""
        found = [self.secrets.get("web"), self.secrets.get("client"), self.maps.get("ca-bundle")]
        return [each for each in found if each and "ca.crt" in each]

    def value(self, name, key):
        return self.secrets.get(name, {}).get(key)


class World:
    def __init__(self, operate, kube, generator):
        self.operate, self.random = operate, generator
        self.home, self.away = kube, Kube(kube.plane, f"{kube.namespace}-away")
        self.backups, self.files = Backups(kube), []
        self.rotations, self.stage = Counter(), "retire"
        # Each CA and password ever seen: the CAs in order, and the passwords with their rotations.
        self.authorities, self.passwords = [], {}
        self.values, self.is_a_disaster = set(), False
        self.theirs, self.counts = {}, Counter()
        self.seen, self.node_key = Seen({}, {}), None
        self.site()
        self.judge()

    def items(self):
        def generated(name):
            return {"name": name, "fields": {"password": {"generate": "hex", "rotation": self.rotations[name]}}}

        here, away = self.home.namespace, self.away.namespace
        rotation = {"rotation": self.rotations["ca"], "rotate_until": self.stage}
        copy = {"password": {"from": {"name": "db", "namespace": here}}}
        items = {
            "certificates": [{"name": "ca", "certificates": [WEB, {**CLIENT, "namespace": away}], **rotation}],
            "cosmos_nodes": [{"name": "juno"}],
            "scylla_agent": [{"name": "events", "rotation": self.rotations["events"]}],
            "cluster_access": [{"name": "edge", "server": "api.example"}],
            "generated_secrets": [
                generated("db"),
                generated("cache"),
                {"name": "copy", "namespace": away, "fields": copy},
            ],
        }
        shared = {"namespace": here, "create_namespace": True}
        return {role: [{**shared, **item} for item in each] for role, each in items.items()}

    def site(self):
        if not self.home.get("Namespace", self.home.namespace):
            self.home.create("Namespace", self.home.namespace)
        if not self.home.secret("edge-app-operator-api"):
            self.home.put_secret("edge-app-operator-api", certificate_data(self.home.plane.authority, days=90))
        if not self.home.secret("ca"):
            # Two unrelated CAs of one rotation are told apart by their age, which is in whole seconds.
            time.sleep(1)
        for role, items in self.items().items():
            for item in items:
                self._note(self.operate.attempt(MODULES[role], **item))

    def site_with_auto_backup(self):
        self.restore(**AUTOMATIC)
        self.judge()
        self.backup()
        self.site()
        self.backup()

    def backup(self):
        self.backups.save(items=self.items(), **dict.fromkeys(self.backups.items))
        self.files.append(self.backups.history)

    def check_out_an_earlier_backup(self):
        self.backups.history = self.random.choice(self.files or [{}])

    def restore(self, **options):
        given = {"items": self.items(), **dict.fromkeys(self.backups.items)}
        self._note(self.backups.restore(fails=None, **given, **options))

    def rotate_a_password(self):
        self.rotations[self.random.choice(["db", "db", "cache", "events"])] += 1
        self.site()

    def rotate_the_ca(self):
        self.rotations["ca"] += self.stage == "retire"
        self.stage = self.random.choice(STAGES if self.stage == "retire" else STAGES[STAGES.index(self.stage) + 1 :])
        self.site()

    def lose_a_secret(self):
        self._delete(self.random.choice(["ca", "ca", "db", "db", "cache", "juno-node-key-0", "web"]))

    def lose_a_namespace(self):
        kube = self.random.choice([self.home, self.home, self.away])
        if kube.get("Namespace", kube.namespace):
            kube.delete_namespace(at_once=True)
        if kube is self.home:
            self.theirs.clear()

    def let_another_tool_take_a_name(self):
        mark = f"theirs{self.random.random():.15f}"
        name, data = self.random.choice(
            [
                ("edge-kubeconfig", {"kubeConfig": mark}),
                ("cache", {"password": mark}),
                ("events-auth-token", {"auth-token.yaml": f"auth_token: {mark}"}),
                ("web", foreign_pair("theirs")),
            ]
        )
        if self.home.get("Namespace", self.home.namespace):
            self._delete(name)
            self.home.put_secret(name, data, type="kubernetes.io/tls" if name == "web" else "Opaque")
            self.theirs.update(dict.fromkeys(data.values(), name))

    def teardown(self):
        for role, items in reversed(self.items().items()):
            for item in reversed(items) if role != "cosmos_nodes" else ():
                self.operate.tear_down(MODULES[role], **item)

    def give_up_the_ca(self):
        """Do as the message says, so that the days do not all end with a CA that is lost."""
        outputs = (self.home, "ConfigMap", "ca-bundle"), (self.away, "Secret", "client"), (self.home, "Secret", "web")
        for kube, kind, name in () if self.home.secret("ca") else outputs:
            if kube.get(kind, name) and name not in self.theirs.values():
                kube.delete(kind, name)

    def look(self):
        maps = {each["metadata"]["name"]: each.get("data", {}) for each in self.home.list("ConfigMap")}
        return Seen({**self.home.secrets(), **self.away.secrets()}, maps)

    def judge(self):
        before, after = self.seen, self.look()
        self.seen = after
        stored = {value for data in after.secrets.values() for value in data.values()}
        assert self.theirs.keys() <= stored, "a value of another tool is gone"
        self.counts["foreign values checked"] += len(self.theirs)
        self._judge_nothing_is_lost_or_made_anew(before, after, stored)
        self._judge_password(before, after)
        self._judge_node_key(before, after)
        self._judge_authority(before, after)

    def _judge_nothing_is_lost_or_made_anew(self, before, after, stored):
        for name in "db", "cache":
            old, new = before.value(name, "password"), after.value(name, "password")
            assert self.is_a_disaster or not old or old in stored, "a run has discarded a password"
            self.counts["replaced passwords found saved"] += bool(old and new and old != new and not self.is_a_disaster)
            recorded = before.maps.get(f"{name}-generated", {}).get("password")
            if recorded and not old and new not in self.theirs:
                is_given_up = self.rotations[name] > int(recorded)
                assert not new or new in self.values or is_given_up, "a new password, where the record showed one"
                self.counts["lost passwords checked"] += 1
        self.values |= stored

    def _judge_password(self, before, after):
        shown = [self.passwords[each] for name in ("db", "copy") if (each := before.value(name, "password"))]
        shown += map(int, before.maps.get("db-generated", {}).values())
        if password := after.value("db", "password"):
            assert password in self.passwords or all(self.rotations["db"] > each for each in shown), "a third password"
            rotation = self.passwords.setdefault(password, self.rotations["db"])
            assert all(rotation >= each for each in shown), "a retired password is in use again"

    def _judge_node_key(self, before, after):
        key = after.value("juno-node-key-0", "node_key.json")
        if key and "juno-node-ids" in before.maps:
            assert key == self.node_key, "another node key, where the record showed one"
        self.node_key = key or self.node_key

    def _judge_authority(self, before, after):
        trusted = list(filter(None, (after.value("ca", key) for key in ("previous.crt", "tls.crt", "next.crt"))))
        signer, is_lost = after.value("ca", "tls.crt"), "ca" not in before.secrets
        if is_lost and trusted and not set(trusted) & set(self.authorities):
            assert not before.outputs, "a new CA, where a certificate or a bundle showed that one was lost"
        self.authorities += (each for each in trusted if each not in self.authorities)
        age = self.authorities.index
        for output in before.outputs if trusted else ():
            shown = re.findall(r"(?s)-----BEGIN.*?END CERTIFICATE-----\n", output["ca.crt"])
            assert age(trusted[0]) >= age(shown[0]), "a retired CA is trusted again"
            assert age(trusted[-1]) >= age(shown[-1]), "a CA that was handed out is forgotten"
            if "tls.crt" in output and signer == shown[0] and len(shown) > 1:
                assert verifies(output["tls.crt"], signer), "a CA that had stopped signing signs again"

    def _delete(self, name):
        if data := self.home.secret(name):
            self.home.delete("Secret", name)
            self.theirs = {value: holder for value, holder in self.theirs.items() if value not in data.values()}

    def _note(self, result):
        text = f"{result.get('msg', '')}\n{result.warning}"
        assert "as a bug" not in text
        kinds = {
            "stale values refused": "the backup is older",
            "losses reported": "is lost",
            "values saved": "keeps a copy",
        }
        self.counts.update({kind: text.count(words) for kind, words in kinds.items()})


@pytest.mark.parametrize("day", range(DAYS))
def test_nothing_foreign_goes_nothing_retired_returns_and_nothing_lost_is_made_anew(
    operate, kube, day, record_property
):
    world = World(operate, kube, random.Random(day))
    weights = {
        world.site: 2,
        world.site_with_auto_backup: 4,
        world.backup: 2,
        world.check_out_an_earlier_backup: 3,
        world.restore: 3,
        world.rotate_a_password: 3,
        world.rotate_the_ca: 3,
        world.lose_a_secret: 4,
        world.lose_a_namespace: 1.5,
        world.let_another_tool_take_a_name: 2,
        world.teardown: 0.7,
        world.give_up_the_ca: 0.7,
    }
    world.backup()
    for step in world.random.choices(list(weights), list(weights.values()), k=STEPS):
        print(step.__name__)
        world.is_a_disaster = step.__name__.startswith(("lose", "let_another", "teardown"))
        step()
        world.judge()
        world.counts[step.__name__] += 1
    record_property("counts", dict(world.counts))
