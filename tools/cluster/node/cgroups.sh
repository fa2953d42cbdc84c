# shellcheck shell=bash
# One new cgroup in each v1 hierarchy, below the caller's, so that the caller's limits still apply.
cgroups=()

create_cgroups() {
  local name=$1 controllers path parent setting
  while IFS=: read -r _ controllers path; do
    controllers=${controllers#name=}
    parent=/sys/fs/cgroup/${controllers:-unified}${path%/}
    if [[ ! -e $parent/cgroup.procs ]]; then
      echo "Cannot run a test node: this process's cgroup is not mounted at $parent." >&2
      return 1
    fi
    mkdir "$parent/$name"
    cgroups+=("$parent/$name")
    if [[ $controllers == cpuset ]]; then
      for setting in cpuset.cpus cpuset.mems; do cat "$parent/$setting" >"$parent/$name/$setting"; done
    fi
  done </proc/self/cgroup
}

join_cgroups() {
  local group
  for group in "${cgroups[@]}"; do echo "$BASHPID" >"$group/cgroup.procs"; done
}

# Removal is refused while a process is left, so success also means that they have all ended.
remove_cgroups() {
  local group deadline=$((SECONDS + 60))
  for group in "${cgroups[@]}"; do
    until [[ ! -d $group ]] || find "$group" -depth -type d -exec rmdir {} + 2>/dev/null; do
      if ((SECONDS > deadline)); then
        echo "Could not remove $group." >&2
        return 1
      fi
      sleep 0.1
    done
  done
}
