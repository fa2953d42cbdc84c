"""Pods on the real node that log in without pause, while more of them keep starting."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from tests.support.logins import running
from tests.support.objects import pod_spec
from tools.cluster.node.handle import FOLDER
from tools.cluster.waiting import wait_until

_LOG = FOLDER / "logins"
# It goes on for a moment after it is told to stop, as a program that drains its work does.
_SCRIPT = """
trap 'last=$(($(date +%s) + 2))' TERM
while [ "$(date +%s)" -lt "${{last:-9999999999}}" ]; do
  echo $HOSTNAME $({login} 2>&1) >>/log
  sleep 0.1
done
"""


def client(secret, image, login):
    """`login` is a command that has the Secret's keys as variables."""
    body = running("client", secret)
    body["spec"]["replicas"] = 2
    pod_spec(body)["volumes"] = [{"name": "log", "hostPath": {"path": str(_LOG), "type": "FileOrCreate"}}]
    pod_spec(body)["containers"][0].update(
        image=image,
        command=["sh", "-c", _SCRIPT.format(login=login)],
        volumeMounts=[{"name": "log", "mountPath": "/log"}],
    )
    return body


def answers():
    lines = [line.partition(" ") for line in _LOG.read_text().splitlines()]
    print(f"{len(lines)} logins by {len({pod for pod, _, _ in lines})} pods")
    return {answer for _, _, answer in lines}


@contextmanager
def replacing_clients(node, namespace):
    def replace_the_newest():
        while not ended.wait(5):
            order = ("--selector=app=client", "--sort-by=.metadata.creationTimestamp", "-oname")
            newest = node.kubectl("get", "pods", f"-n{namespace}", *order).split()[-1]
            node.kubectl("delete", newest, f"-n{namespace}", "--wait=false", "--ignore-not-found")

    ended = threading.Event()
    _LOG.write_text("")
    wait_until(_LOG.read_text, "the first login")
    with ThreadPoolExecutor() as pool:
        replacing = pool.submit(replace_the_newest)
        try:
            yield
        finally:
            ended.set()
        replacing.result()
