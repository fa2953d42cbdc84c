import pytest

from tests.events.source import Source


@pytest.fixture
def start_source(monkeypatch, tmp_path):
    """Starts the event source with exactly the arguments given."""
    monkeypatch.setenv("HOME", str(tmp_path))
    started = []

    def start(**args):
        started.append(Source(args))
        return started[-1]

    yield start
    for source in started:
        source.stop()


@pytest.fixture
def watch(start_source, kube):
    """Starts the event source on the namespace's ConfigMaps, and waits for its first event."""

    def start(**args):
        defaults = {"kubeconfig": str(kube.plane.kubeconfig), "kinds": [{"kind": "ConfigMap"}], "quiet_period": 0.2}
        source = start_source(**{"namespaces": [kube.namespace], **defaults, **args})
        source.first_event = source.event()
        return source

    return start
