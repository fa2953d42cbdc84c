"""Which variables are worked out once."""

import pytest

from plugins.plugin_utils._shared_variables import SharedVariables

VARIABLES = {
    "registry": "registry.example",
    "images": "{{ registry }}",
    "listed": ["{{ images }}"] * 3,
    "looked_up": "{{ lookup('env', 'A') }}",
    "through_a_lookup": "{{ looked_up }}",
    "broken": "{{ nobody }}",
    "cycle": "{{ cycle }}",
    "locked": ["{{ registry }}", b"from Vault"],
}


@pytest.mark.parametrize(
    ("templates", "expected"),
    [
        (["{{ images }}"] * 2, []),
        (["{{ images }}"] * 9, ["images"]),
        (["{{ listed }}"], ["images"]),
        (["images"] * 3, []),
        *(([f"{{{{ {name} }}}}"] * 3, []) for name in ("registry", "through_a_lookup", "broken", "cycle", "locked")),
    ],
)
def test_only_a_constant_one_with_many_references(templates, expected):
    def work_out(value):
        assert "lookup" not in str(value)
        if value in (VARIABLES["broken"], VARIABLES["cycle"]):
            raise ValueError(value)
        return "its value"

    shared = SharedVariables(VARIABLES, work_out, ValueError, lambda value: isinstance(value, bytes))
    for each in templates:
        shared.note(each)
    assert list(shared.values) == expected
    assert shared.independent_of(["registry"]) == {}
