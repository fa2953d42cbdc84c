"""The option that every job's module has, and modules built on reconcile.py do not. Private."""

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  each:
    description:
      - Runs the module once for each of these mappings of options, and returns their results, in order, as C(results).
        This is much faster than a loop.
      - An entry replaces whole options of the task. One that names O(host) or O(kubeconfig) inherits no credential.
      - Entries that touch the same object run in order, and a failed one stops no other. Sets of manifests run in
        order and stop at a failure, unless they have C(after).
    type: list
    elements: dict
    version_added: 1.1.0
"""

    NAMESPACE = r"""
options:
  namespace:
    description: The namespace of the module's objects. Required, here or in the entries of O(each).
    type: str
"""
