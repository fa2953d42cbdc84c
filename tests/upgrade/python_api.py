"""What reconcile.py offers. The guide says which arguments and attributes are public, and the code what they are."""

import re
from pathlib import Path

from tests.upgrade.interface import Interface


def read_python_api(guide, project, kube):
    """Describe the version that `project` has installed, as far as the text `guide` covers it."""
    attributes, arguments = _documented(guide)
    project.write("library/describe_api.py", (Path(__file__).parent / "describe_api.py").read_text())
    options = {"kubeconfig": str(kube.plane.kubeconfig), "namespace": kube.namespace, "attributes": attributes}
    publish = {"ansible.builtin.set_stats": {"data": {"operatorless_report": "{{ api.found }}"}}}
    found = project.tasks([{"describe_api": options, "register": "api"}, publish]).report

    interface = Interface()
    for name, parameters in found.items():
        interface.offers.add(name)
        if public := arguments.get(name.rpartition(".")[2]):
            _add_parameters(interface, name, parameters, public)
    return interface


def _documented(guide):
    """Return the attributes, as in `Cluster.namespace`, and the names of each callable's arguments."""
    reference = guide.partition("\n## Reference\n")[2]
    attributes = [
        f"{owner}.{attribute}"
        for owner, section in re.findall(r"^### `(\w+)`\n(.*?)(?=^#|\Z)", reference, re.MULTILINE | re.DOTALL)
        for attribute in re.findall(r"^\| `([\w.]+)", section, re.MULTILINE)
    ]
    calls = re.findall(r"^(?:###|\|) `(?:\w+\.)*(\w+)\((.*?)\)`", reference, re.MULTILINE)
    return attributes, {name: re.findall(r"(?:^|, )(\w+)", arguments) for name, arguments in calls}


def _add_parameters(interface, name, parameters, public):
    follows_a_private_one = False
    for place, parameter in enumerate(parameters, start=1):
        argument = parameter["name"]
        if parameter["default"] is None:
            interface.demands.add((name, argument))
        if argument not in public:
            follows_a_private_one = True
            continue
        if parameter["by_name"]:
            interface.offers.add(f"{name} takes {argument} by name")
        if parameter["by_position"] and not follows_a_private_one:
            interface.offers.add(f"{name} takes {argument} as argument {place}")
        if parameter["default"] is not None:
            interface.offers.add(f"{name} > {argument} defaults to {parameter['default']}")
