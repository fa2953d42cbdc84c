#!/usr/bin/env bash
# supervise.sh COMMAND...: run it in new cgroups and namespaces, and leave nothing behind.
set -euo pipefail
here=$(dirname "$0")
# shellcheck source-path=SCRIPTDIR source=cgroups.sh
source "$here/cgroups.sh"

# shellcheck disable=SC2317,SC2329  # The trap calls it.
clean_up() {
  trap '' HUP INT TERM PIPE
  # Ending the namespace's PID 1 ends every process in it, and its mounts and network go with them.
  { kill -KILL %% && wait; } 2>/dev/null || true
  remove_cgroups
  rm -rf --one-file-system "$folder"
}

folder=$(mktemp -d -t test-node-XXXXXXXX)
trap clean_up EXIT
trap 'exit 143' HUP INT TERM
create_cgroups "${folder##*/}"

# In the background, because bash runs no trap while it waits for a foreground command.
(
  join_cgroups
  exec env --default-signal=INT,QUIT setpriv --pdeathsig KILL \
    unshare --net --mount --pid --uts --ipc --cgroup --fork --kill-child --propagation private \
    bash "$here/confine.sh" "$folder" "$@"
) <&0 &
wait $!
