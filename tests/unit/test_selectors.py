"""Check mode's predictions are matched against label selectors as the server would match them."""

import pytest

from plugins.module_utils._objects.resources import is_selected

OBJECT = {"metadata": {"labels": {"app": "web", "example.org/tier": "in", "empty": ""}}}
MATCH = ("", "app", "!other", "app=web", "app == web", "app!=db", "other!=db", "empty=", "example.org/tier=in")
MATCH += ("app in (db, web)", "app notin (db)", "other notin (db)", "app,example.org/tier in (in,out),!other")
DO_NOT = ("other", "!app", "app=db", "app!=web", "other=", "app in (db)", "app notin (db,web)", "app=web,other")


@pytest.mark.parametrize("selector", [*MATCH, *DO_NOT])
def test_a_selector(selector):
    assert is_selected(OBJECT, selector) == (selector in MATCH)
