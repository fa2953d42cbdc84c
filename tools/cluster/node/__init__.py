"""A real Kubernetes node and a TLS registry, in namespaces of their own: `python -m tools.cluster.node COMMAND...`"""

from tools.cluster.node.handle import Node

__all__ = ["Node"]
