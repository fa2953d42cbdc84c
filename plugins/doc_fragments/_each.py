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
        order and stop at a failure, unless they have O(after).
    type: list
    elements: dict
    version_added: 1.1.0
  after:
    description:
      - In an entry of O(each), the names of other entries. In an item of a role, those of other items of that role, in
        any application. Use C(NAMESPACE/NAME) where a name alone is ambiguous.
      - It starts when those have succeeded, their waits included, and is not reached if one has not.
      - A set of manifests also waits for all before it in its own list, unless this is empty or names one of that list.
      - M(operatorless.k8s.backing_resources) has had this option since 1.2.0.
    type: list
    elements: str
    version_added: 2.0.0
"""

    NAMESPACE = r"""
options:
  namespace:
    description: The namespace of the module's objects. Required, here or in the entries of O(each).
    type: str
"""
