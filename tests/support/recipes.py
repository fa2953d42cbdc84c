"""The variables files of docs/recipes.md, by their headings."""

import re

from tests.support.ansible import REPOSITORY

RECIPES = dict(
    re.findall(
        r"^## ([^\n]*).*?^```yaml\n(.*?)^```", (REPOSITORY / "docs/recipes.md").read_text(), re.DOTALL | re.MULTILINE
    )
)
