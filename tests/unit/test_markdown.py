"""A plan's Markdown fits into a comment, and keeps every deletion."""

import pytest
from markdown_it import MarkdownIt

from plugins.plugin_utils._markdown import Plan, markdown
from plugins.plugin_utils._summary import Notice

LIMIT = 65_000


def plan(*, deletions=1, objects=1, diffs=("# ConfigMap a\n-old\n+new",), host="staging"):
    notices = [
        Notice("delete", "would delete", f"Service shop/old-{at}", "its item no longer has it")
        for at in range(deletions)
    ]
    lines = ["workloads: some", "  web: some", *(f"    would update ConfigMap shop/map-{at}" for at in range(objects))]
    return Plan(host, "Plan: some.", notices, lines, ["a warning"], diffs)


def test_a_short_one_has_everything():
    text = markdown(plan())
    assert all(each in text for each in ("- would delete Service shop/old-0", "map-0", "a warning", "+new"))
    assert "leaves out" not in text


def test_the_largest_diffs_go_first():
    text = markdown(plan(diffs=["# small\n+a", "# large\n" + "+line\n" * LIMIT, "# small too\n+b"]))
    assert [each in text for each in ("# small\n", "# small too", "# large", "map-0")] == [True, True, False, True]
    assert "leaves out 1 diff." in text


@pytest.mark.parametrize(("deletions", "objects"), [(10, 5000), (900, 500), (1100, 1), (3000, 5000)])
def test_no_deletion_goes(deletions, objects):
    text = markdown(plan(deletions=deletions, objects=objects))
    assert len(text) <= LIMIT
    assert text.count("shop/old-") == deletions
    assert ("leaves out the diffs" in text, "+new" in text) == (True, False)


def test_it_is_too_long_rather_than_without_a_deletion():
    assert markdown(plan(deletions=10_000)).count("shop/old-") == 10_000


@pytest.mark.parametrize("text", ["```", "\n```\n<b>", "`````\n# heading", "`<b>`", "\r~~~\x1b[2J", "</details>@all"])
def test_no_text_gets_out_of_its_code(text):
    def structure(given):
        odd = Plan(given, "Plan: some.", [Notice("delete", "would delete", given, given)], [given], [given], [given])
        tokens = MarkdownIt().parse(markdown(odd))
        parts = (each for token in tokens for each in token.children or [token])
        return [(each.type, "" if each.type in ("fence", "code_inline") else each.content) for each in parts]

    assert structure(text) == structure("plain")
