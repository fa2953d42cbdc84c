"""Which versions a backup adds, and which a restore takes."""

import json
from base64 import b64decode, b64encode

import pytest

from plugins.module_utils._backup.history import ClusterId, dump_history, extended, load_history, unexplained_changes
from plugins.module_utils._backup.snapshot import merge_snapshots
from plugins.module_utils._backup.version_choice import Ambiguous, VersionChoice
from plugins.module_utils._features.node_key_secret.identities import version_with_id
from plugins.module_utils._input.failure import Failure


def cluster(place):
    """`A@x` is the cluster with the uid A at the address x, and `@x` one whose uid is unknown."""
    uid, _, address = place.partition("@")
    return ClusterId(f"https://{address}", uid or None)


def version(place, value, *, rotation=0, literal=False, key="password"):
    marks = {"rotations": {key: rotation}, "declared": {"data": [key] if literal else []}}
    return {
        "type": "Opaque",
        "labels": {},
        "annotations": {f"operatorless.k8s/{name}": json.dumps(mark) for name, mark in marks.items()},
        "data": {key: b64encode(value.encode()).decode()},
        **cluster(place).fields,
    }


def history_of(saves):
    """Each of the saves, such as `A@x db=1 key=2`, is a day after the last."""
    history = {}
    for day, save in enumerate(saves.split(", "), 1):
        place, *secrets = save.split()
        for name, value in (secret.split("=") for secret in secrets):
            history.setdefault(name, []).append({**version(place, value), "saved_at": f"2030-01-{day:02}"})
    return history


def choice_of(saves, here, *, until=None, source=None):
    return VersionChoice(history_of(saves), ["db", "key"], cluster(here), until=until, source=source)


def restored(saves, here, name="db", **options):
    versions = choice_of(saves, here, **options).versions(name)
    return b64decode(merge_snapshots(versions)["data"]["password"]).decode() if versions else None


TAKEN = {
    "own, through another address": ("A@x db=1, A@y db=2", "A@x", "2"),
    "own, beside a newer stranger": ("A@x db=1, B@y db=2", "A@x", "1"),
    "own, beside a stranger at the same address": ("A@x db=1, B@x db=2", "A@x", "1"),
    "own, by address in the file": ("@x db=1, @y db=2", "A@x", "1"),
    "own, by address in the task": ("A@x db=1, B@y db=2", "@x", "1"),
    "own, though a copy went on from it": ("@x db=1, @y db=1, @y db=2", "@x", "1"),
    "own, from an address to its uid": ("A@x db=1, A@y db=2, B@z db=3", "@x", "2"),
    "own, newest without a uid": ("A@x db=1, @x db=2, B@z db=3", "A@y", "2"),
    "own, oldest without a uid": ("@x db=1, A@x key=2, B@z db=3", "A@y", "1"),
    "own, after a rebuild": ("A@x db=1, B@x db=2", "B@x", "2"),
    "one predecessor": ("A@x db=1, A@y db=2", "B@z", "2"),
    "one predecessor, with and without a uid": ("@x db=1, A@x db=2", "B@z", "2"),
    "rebuilt, with an old version that has no uid": ("@x db=1, A@x db=2", "B@x", "2"),
    "rebuilt, with a new version that has no uid": ("A@x db=1, @x db=2", "B@x", "2"),
    "rebuilt, beside a stranger": ("A@x db=1, B@y db=2", "C@x", "1"),
    "rebuilt again": ("A@x db=1, B@x db=1, B@x db=2, C@x db=2, C@x db=3", "D@x", "3"),
    "moved again": ("@x db=1, @y db=1, @y db=2", "@z", "2"),
    "only the predecessor has it": ("A@x db=1 key=5, B@y key=5", "B@y", "1"),
    "two that agree": ("A@x db=1, B@y db=2, B@y db=1", "C@z", "1"),
    "a stranger with nothing that is wanted": ("A@x db=1 other=1, B@y other=2", "C@z", "1"),
    "nobody has it": ("A@x key=1, B@y key=2", "C@z", None),
}
REFUSED = {
    "two strangers": ("A@x db=1, B@y db=2", "C@z"),
    "two strangers without a uid": ("@x db=1, @y db=2", "@z"),
    "two strangers at this address": ("A@x db=1, B@x db=2", "C@x"),
    "two at this address, and no uid to tell them apart": ("A@x db=1, B@x db=2", "@x"),
    "two strangers, though only one has it": ("A@x key=1, B@y key=2 db=2", "C@z"),
    "only a stranger has it": ("A@x key=1 db=1, B@y key=2", "B@y"),
    "only a later copy has it": ("A@x key=1, B@y key=1 db=2", "A@x"),
    "two predecessors": ("A@x db=1, B@y db=2, C@z key=3", "C@z"),
    "a copy, or the same cluster after a move": ("A@x db=1, B@y db=1, B@y db=2", "C@x"),
    "a copy that lived beside its original": ("A@x db=1, B@y db=1, B@y db=2, A@x key=3", "C@z"),
}


@pytest.mark.parametrize(("saves", "here", "value"), TAKEN.values(), ids=TAKEN)
def test_the_version_that_is_taken(saves, here, value):
    assert restored(saves, here) == value


@pytest.mark.parametrize(("saves", "here"), REFUSED.values(), ids=REFUSED)
def test_an_ambiguous_choice_names_both_clusters_and_each_can_be_chosen(saves, here):
    with pytest.raises(Ambiguous, match="operatorless_restore_from_cluster") as refusal:
        restored(saves, here)
    sources = [place.uid or place.address for place in (cluster(save.split()[0]) for save in saves.split(", ")[:2])]
    assert all(source in str(refusal.value) for source in sources)
    assert len({restored(saves, here, source=source) for source in sources}) == 2


def test_a_source_comes_before_the_clusters_own_versions():
    saves = "A@x db=1, B@y db=2 key=2"
    assert [restored(saves, "B@y", source=source) for source in ("A", "https://x", "https://x/")] == ["1"] * 3
    assert restored(saves, "B@y", "key", source="A") is None
    with pytest.raises(Failure, match=r"only from https://x \(uid A\).*https://y \(uid B\)"):
        restored(saves, "B@y", source="C")


def test_a_time_before_the_clusters_first_backup_gives_its_predecessors():
    assert restored("A@x db=1, B@x db=2", "B@x", until="2030-01-01") == "1"


def test_a_known_node_id_is_never_ambiguous():
    history = history_of("A@x key=1, B@y key=2")
    history["key"] = [{**each, "node_id": each["cluster_uid"].lower()} for each in history["key"]]
    choice = VersionChoice(history, ["key"], cluster("C@z"), until=None, source=None)
    assert version_with_id(choice, "key", "a") == history["key"][0]
    with pytest.raises(Ambiguous):
        version_with_id(choice, "key", None)
    with pytest.raises(Failure, match="no key for that"):
        version_with_id(choice, "key", "c")


def test_a_restore_names_a_predecessor_and_the_versions_that_differ():
    choice = choice_of("A@x db=1, A@x db=2", "B@x")
    source, versions = choice.remarks("db", choice.versions("db")[-1])
    assert "another cluster, https://x (uid A)" in source
    assert all(words in versions for words in ("2030-01-01 from", "2030-01-02 from", "2030-01-02 is used"))


@pytest.mark.parametrize(
    ("saves", "here", "is_added"),
    [
        ("@x db=1", "A@x", False),
        ("A@x db=1", "@x", False),
        ("A@x db=1", "A@y", False),
        ("A@x db=0, @x db=1", "A@x", False),
        ("A@x db=1, B@y db=2", "A@x", False),
        ("A@x db=1, A@y db=2", "A@x", True),
        ("A@x db=1", "B@x", True),
        ("@x db=1", "A@y", True),
    ],
)
def test_a_version_is_added_only_if_it_is_new_for_that_cluster(saves, here, is_added):
    history = history_of(saves)
    assert (extended(history, {"db": version(here, "1")}, "2031") != history) == is_added


@pytest.mark.parametrize(
    ("place", "change", "warns"),
    [
        ("A@x", {"rotation": 1}, True),
        ("A@x", {"rotation": 0}, True),
        ("B@x", {"rotation": 1}, True),
        ("A@x", {"rotation": 2}, False),
        ("A@x", {"literal": True}, False),
        ("A@x", {"key": "another"}, False),
    ],
)
def test_a_backup_warns_of_a_change_that_no_rotation_explains(place, change, warns):
    history = extended({}, {"db": version("A@x", "old", rotation=1)}, "2030")
    warnings = unexplained_changes(history, {"db": version(place, "new", **change)}, {})
    assert ("password of Secret db changed with no rotation" in "".join(warnings)) == warns


def test_a_key_that_was_missing_in_between_is_compared_with_its_last_value():
    history = history_of("A@x db=old")
    history = extended(history, {"db": version("A@x", "", key="another")}, "2031")
    assert "no rotation" in "".join(unexplained_changes(history, {"db": version("A@x", "new")}, {}))


def test_a_uid_that_is_not_text_is_damage():
    history = {"db": [{**version("@x", "1"), "saved_at": "2030", "cluster_uid": ["A"]}]}
    with pytest.raises(Failure, match="damaged"):
        load_history(dump_history(history))
