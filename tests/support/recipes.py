"""The variables files in the manual: those of docs/guides/recipes.md by their headings, and any page's."""

import re

from tests.support.ansible import REPOSITORY

RECIPES = dict(
    re.findall(
        r"^## ([^\n]*).*?^```yaml\n(.*?)^```",
        (REPOSITORY / "docs/guides/recipes.md").read_text(),
        re.DOTALL | re.MULTILINE,
    )
)


def yaml_blocks(page):
    return re.findall(r"^```yaml\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
