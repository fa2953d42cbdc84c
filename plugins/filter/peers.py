"""Each replica's peers, itself left out."""

from __future__ import annotations

DOCUMENTATION = r"""
name: peers
short_description: List each replica's persistent peers
version_added: 1.0.0
author: The operatorless.k8s contributors
description:
  - Gives the data of a ConfigMap that maps C(NAME-ORDINAL) to the other replicas' addresses, sorted and joined by
    commas.
  - Beyond about 100 replicas, that would not fit into a ConfigMap. Each replica then gets as many of those that follow
    it as do fit.
positional: name
options:
  _input:
    description: The RV(operatorless.k8s.node_key_secret#module:nodes) of a result.
    type: list
    elements: dict
    required: true
  name:
    description: The name of the set of nodes.
    type: str
    required: true
"""

EXAMPLES = r"""
data: "{{ juno.nodes | operatorless.k8s.peers('juno') }}"
"""

RETURN = r"""
_value:
  description: The peers of each replica.
  type: dict
"""

from ..module_utils._features.node_key_secret.feature import peer_lists as peers


class FilterModule:
    def filters(self) -> dict[str, object]:
        return {"peers": peers}
