"""Sphinx's settings."""

from docutils import nodes

project = html_title = "operatorless.k8s"
extensions = ["myst_parser", "sphinx_antsibull_ext"]
html_theme = "furo"
html_static_path = html_css_files = ["style.css"]
html_copy_source = html_show_copyright = html_show_sphinx = html_use_index = smartquotes = False
highlight_language = "YAML+Jinja"
myst_heading_anchors = 3
nitpicky = True

# What antsibull-docs refers to in Ansible's own manual, which an offline build cannot look up.
_ANSIBLES_LABELS = (
    "ansible_collections.ansible.builtin.",
    "common_return_values",
    "action_plugins",
    "ansible_configuration_settings",
)


def _as_plain_text(_app, _environment, reference, text):
    return nodes.inline("", "", text) if reference["reftarget"].startswith(_ANSIBLES_LABELS) else None


def setup(app):
    app.connect("missing-reference", _as_plain_text)
