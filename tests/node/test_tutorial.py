"""docs/tutorial.md: its commands run in one shell, and each prints the lines that the page shows after it."""

import re

from tests.support.ansible import REPOSITORY
from tools.cluster.node import Node
from tools.cluster.node.stand_ins import add_nginx

BLOCKS = re.findall(
    r"^```(sh|text)\n(.*?)^```", (REPOSITORY / "docs/tutorial.md").read_text(), re.DOTALL | re.MULTILINE
)
MARK = "== the end of a step, with the status"


def test_the_tutorial(project):
    add_nginx("docker.io/library/nginx:1.28")
    steps = []
    for kind, text in BLOCKS:
        if kind == "sh":
            steps.append((text, []))
        else:
            steps[-1][1].extend(text.splitlines())
    script = "".join(f"failures=0\n{commands}echo {MARK} $failures\n" for commands, _ in steps)
    counting = "trap 'failures=$((failures + 1))' ERR\n"
    run = project.command("/bin/bash", "-c", counting + script, env={"KUBECONFIG": str(Node.current().kubeconfig)})

    printed = re.findall(rf"(.*?){MARK} (\d+)", run.words)
    for (commands, lines), (output, failures) in zip(steps, printed, strict=True):
        assert int(failures) == (".drift" in commands), output
        assert [line for line in lines if " ".join(line.split()) not in output] == [], output
