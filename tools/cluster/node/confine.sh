#!/usr/bin/env bash
# confine.sh FOLDER COMMAND...: as PID 1 of new namespaces, shield the machine from a kubelet, then run COMMAND.
# This guards against accidents and is no security boundary: /dev, the kernel and root's identity stay shared.
set -euo pipefail
if (($$ != 1)); then
  echo "Not in new namespaces: use 'python -m tools.cluster.node COMMAND...'." >&2
  exit 1
fi

# handle.py has the same values.
folder=/run/test-node name=node1 address=192.0.2.10 registry=registry.test

# Without -n, libmount creates /run/mount on the machine.
mount() { command mount -n "$@"; }

confine_files() {
  local outer_folder=$1 handle path
  mount -t proc proc /proc
  # Opened first, in case it lies under one of the paths about to be covered.
  exec {handle}<"$outer_folder"
  for path in /run /var/lib /var/log; do mount -t tmpfs -o mode=755 tmpfs "$path"; done
  mkdir "$folder"
  mount --no-canonicalize --bind "/proc/self/fd/$handle" "$folder"
  exec {handle}<&-
  mkdir -p "$folder"/etc/{upper,work}
  mount -t overlay overlay -o "lowerdir=/etc,upperdir=$folder/etc/upper,workdir=$folder/etc/work" /etc
  mount -o remount,bind,ro /
}

# Fresh mounts show only this namespace's network devices and cgroup subtree.
confine_sys() {
  local hierarchies path type options
  hierarchies=$(awk '$3 ~ /^cgroup2?$/ {print $2, $3, $4}' /proc/mounts)
  umount -n -R /sys/fs/cgroup
  mount -t sysfs sysfs /sys
  mount -o remount,bind,ro /sys
  mount -t tmpfs -o mode=755 tmpfs /sys/fs/cgroup
  while read -r path type options; do
    mkdir -p "$path"
    mount -t "$type" -o "$options" "$type" "$path"
  done <<<"$hierarchies"
}

# The kubelet sets six machine-wide sysctls. It gets plain files, and the real ones become read-only.
confine_sysctls() {
  local sysctl stand_in
  mount --bind /proc/sys /proc/sys
  mount -o remount,bind,ro /proc/sys
  mkdir "$folder/sysctl"
  for sysctl in vm/{overcommit_memory,panic_on_oom} kernel/{panic,panic_on_oops} kernel/keys/root_max{keys,bytes}; do
    stand_in=$folder/sysctl/${sysctl##*/}
    cat "/proc/sys/$sysctl" >"$stand_in"
    mount --bind "$stand_in" "/proc/sys/$sysctl"
  done
  # These belong to the network namespace.
  mount --bind /proc/sys/net /proc/sys/net
  mount -o remount,bind,rw /proc/sys/net
}

set_up_network() {
  hostname "$name"
  ip link set lo up
  ip address add "$address/32" dev lo
  rm -f /etc/hosts /etc/resolv.conf
  printf '%s\n' "127.0.0.1 localhost $registry" "$address $name" >/etc/hosts
  : >/etc/resolv.conf
}

confine_files "$1"
confine_sys
confine_sysctls
# The kubelet needs shared mounts. These are new peer groups, as unshare made every mount private first.
mount --make-rshared /
set_up_network
# The machine's own registry settings would decide what the node trusts.
rm -rf /etc/{containerd,docker}
mkdir -p /etc/{containerd,docker}/certs.d

# No exec: as PID 1, bash reaps the orphans that container shims leave.
"${@:2}"
exit
