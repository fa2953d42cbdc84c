"""The node, for a test whose `vars.yml` is torn down afterwards."""

import pytest

from tools.cluster.node import Node


@pytest.fixture
def node(project):
    node = Node.current()
    project.environment["KUBECONFIG"] = str(node.kubeconfig)
    yield node
    project.playbook("teardown", "-eoperatorless_teardown_secrets=true")
