# shellcheck shell=bash
# The sandbox's cgroup, on v1 and v2 hosts. Every process of a sandbox is in it, so removing it stops them all.
# $STATE/cgroups lists its directories: one on v2, and one for each hierarchy on v1.

# make_cgroup DIRECTORY
make_cgroup() {
    local file
    [ ! -d "$1" ] || return 0
    mkdir "$1"
    # On v1, a new cpuset admits no process until it is given CPUs and memory.
    if [ -e "$1/tasks" ] && [ -e "$1/cpuset.cpus" ]; then
        for file in cpuset.cpus cpuset.mems; do cat "$1/../$file" >"$1/$file"; done
    fi
}

# delegate_controllers DIRECTORY: on v2, to its children. It must hold no process itself.
delegate_controllers() {
    sed -E 's/[^ ]+/+&/g' "$1/cgroup.controllers" >"$1/cgroup.subtree_control"
}

# Below the caller's cgroup in every hierarchy, so that the caller's limits apply.
create_v1() {
    local controller path
    while IFS=: read -r _ controller path; do
        [ -n "$controller" ] || continue
        path=/sys/fs/cgroup/${controller#name=}${path%/}/$1
        echo "$path" >>"$STATE/cgroups"
        make_cgroup "$path"
    done </proc/self/cgroup
}

# A v2 cgroup that holds processes cannot pass controllers on, so ours cannot lie below the caller's.
create_v2() {
    local root=/sys/fs/cgroup/$1 controller
    if [ -d /run/systemd/system ]; then
        systemd-run --quiet --collect --unit "$1" --property Delegate=yes --property TasksMax=infinity \
            --property OOMPolicy=continue --service-type exec sleep infinity
        root=/sys/fs/cgroup$(systemctl show --value --property ControlGroup "$1")
        echo "$root" >"$STATE/cgroups"
        make_cgroup "$root/unit"
        systemctl show --value --property MainPID "$1" >"$root/unit/cgroup.procs"
    else
        echo "$root" >"$STATE/cgroups"
        make_cgroup "$root"
    fi
    for controller in cpu memory pids; do
        grep -qw $controller "$root/cgroup.controllers" ||
            die "needs the $controller cgroup controller: echo +$controller >${root%/*}/cgroup.subtree_control"
    done
    delegate_controllers "$root"
}

cgroup_type() { stat --file-system --format %T /sys/fs/cgroup; }

# create_cgroups NAME
create_cgroups() {
    if [ "$(cgroup_type)" = cgroup2fs ]; then create_v2 "$1"; else create_v1 "$1"; fi
}

# enter_cgroup PATH: moves this shell to a cgroup below the sandbox's.
enter_cgroup() {
    local root
    while read -r root; do
        make_cgroup "$root/$1"
        echo $BASHPID >"$root/$1/cgroup.procs"
    done <"$STATE/cgroups"
}

remove_cgroup() {
    local pids
    [ -d "$1" ] || return 0
    mapfile -t pids < <(find "$1" -name cgroup.procs -exec cat {} +)
    ((${#pids[@]} == 0)) || kill -KILL "${pids[@]}" || true
    find "$1" -depth -type d -exec rmdir {} +
    [ ! -d "$1" ]
}

remove_cgroups() {
    local root
    [ -e "$STATE/cgroups" ] || return 0
    while read -r root; do retry 60 remove_cgroup "$root"; done <"$STATE/cgroups"
}
