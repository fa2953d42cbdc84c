"""Start or stop a throwaway Kubernetes control plane."""

import argparse
from pathlib import Path

from tools.cluster import detached
from tools.cluster.binaries import helm_folder, kubernetes_bin


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.cluster", description=__doc__)
    verbs = parser.add_subparsers(dest="verb", required=True)
    verbs.add_parser("install", help="download the programs, and print the paths of kubectl and helm")
    for verb, purpose in ("up", "run one for at most an hour, and write DIR/kubeconfig"), ("down", "stop it"):
        verbs.add_parser(verb, help=purpose).add_argument("folder", metavar="DIR", type=Path)
    arguments = parser.parse_args()

    if arguments.verb == "install":
        print(kubernetes_bin() / "kubectl", helm_folder() / "helm", sep="\n")
    elif arguments.verb == "up":
        detached.up(arguments.folder.resolve())
        print(arguments.folder.resolve() / "kubeconfig")
    else:
        detached.down(arguments.folder.resolve())


if __name__ == "__main__":
    main()
