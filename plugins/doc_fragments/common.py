"""The options that every converging module has. Modules built on reconcile.py may extend this."""

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  create_namespace:
    description: Create O(namespace) if it does not exist. One that exists is never edited.
    type: bool
    default: false
  labels:
    description: Labels for the module's objects. One that is dropped from here is removed. Other people's are kept.
    type: dict
  annotations:
    description: Annotations for the module's objects, treated like O(labels).
    type: dict
  owner:
    description:
      - The object on whose behalf the task acts. Changes and failures are recorded as Events on it.
      - It must exist, except when the task removes things.
    type: dict
    suboptions:
      api_version: {description: The owner's API version., type: str, required: true}
      kind: {description: The owner's kind., type: str, required: true}
      name: {description: The owner's name., type: str, required: true}
      namespace: {description: The owner's namespace. The default is O(namespace)., type: str}
  take_over:
    description:
      - Change or delete an object even if it has a controller other than O(owner).
      - It also lets a module use what someone else made, where the module's description says so.
    type: bool
    default: false
"""

    NAMESPACE = r"""
options:
  namespace:
    description: The namespace of the module's objects.
    type: str
    required: true
"""
