"""A real Kubernetes node and a TLS registry, in namespaces of their own: `python -m tests.cluster.node COMMAND...`"""

from tests.cluster.node.handle import Node

__all__ = ["Node"]
