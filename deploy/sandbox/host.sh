#!/bin/bash
# All that needs root: the sandbox's cgroup, its network and its nodes' processes.
# The host gains one interface and one cgroup. Mounts and other interfaces exist only in namespaces, and vanish with
# the processes that hold them.
set -euo pipefail
# shellcheck source=deploy/sandbox/common.sh
. "$(dirname "$0")/common.sh"
# shellcheck source=deploy/sandbox/cgroups.sh
. "$HERE/cgroups.sh"
export PATH=/usr/sbin:/usr/bin:/sbin:/bin
umask 022

# spawn GROUP COMMAND...: as a daemon in that cgroup, with a clean environment. Sets $!.
spawn() {
    (
        enter_cgroup "$1"
        exec setsid env -i PATH="$PATH" STOWAGE_SANDBOX="$STATE" "${@:2}"
    ) </dev/null >>"$STATE/$1.log" 2>&1 &
}

# new_network NAME: a sleeping process holds the namespace.
new_network() {
    spawn network unshare --net sleep infinity
    echo $! >"$STATE/$1.netns"
    retry 10 grep -qx sleep "/proc/$!/comm"
}

in_network() {
    is_ours "$STATE/$1.netns" || die "the sandbox is not running: run make sandbox-up"
    nsenter --target "$(<"$STATE/$1.netns")" --net "${@:2}"
}

# Creating the interface is the claim, so sandboxes that start together get different slots.
claim_slot() {
    local slot error="every subnet from 10.231.0.0/24 to 10.231.31.0/24 is in use"
    for slot in {0..31}; do
        [ -z "$(ip route show root "10.231.$slot.0/24")" ] || continue
        if error=$(ip link add "stowage$slot" type veth peer name host netns "$(<"$STATE/wan.netns")" 2>&1); then
            echo "$slot" >"$STATE/slot"
            ip address add "$(subnet).254/24" dev "stowage$slot"
            ip link set "stowage$slot" up
            return
        fi
    done
    die "cannot add a network interface: $error"
}

up() {
    local site
    create_cgroups "stowage-sandbox-$(openssl rand -hex 4)"
    new_network wan
    claim_slot
    in_network wan ip link add name bridge up type bridge
    in_network wan ip link set host master bridge up
    for site in "${SITES[@]}"; do
        new_network "$site"
        in_network wan ip link add name "$site" up master bridge type veth peer name eth0 \
            netns "$(<"$STATE/$site.netns")"
    done
}

start() {
    spawn "$1" unshare --cgroup "$HERE/host.sh" boot "$1"
    echo $! >"$STATE/$1.pid"
}

# The root of the new cgroup namespace is left empty, so that the kubelet can divide it.
boot() {
    enter_cgroup "$1/system"
    exec nsenter --target "$(<"$STATE/$1.netns")" --net \
        unshare --mount --uts --ipc --pid --fork --kill-child --mount-proc "$HERE/node.sh" "$1"
}

# enter SITE COMMAND...: in the node's namespaces, with its programs.
enter() {
    local parent init
    is_ours "$STATE/$1.pid" || die "$1 is not running: run make sandbox-up"
    parent=$(<"$STATE/$1.pid")
    init=$(<"/proc/$parent/task/$parent/children")
    exec nsenter --target "${init% }" --mount --net --pid --uts env PATH="/run/sandbox/tools/sbin:$PATH" "${@:2}"
}

# signal SITE PROGRAM SIGNAL: the process id is that within the node.
signal() {
    [ -e "$STATE/$1/$2.pid" ] || die "$1 runs no program called '$2'"
    enter "$1" bash -c 'kill -s "$@"' bash "$3" "$(<"$STATE/$1/$2.pid")"
}

down() {
    # The kernel would remove the interface too, but only some time after the last process.
    if [ -e "$STATE/slot" ] && is_ours "$STATE/wan.netns"; then in_network wan ip link delete host || true; fi
    remove_cgroups
    rm -rf --one-file-system "$STATE"
}

case $1 in
    up | start | boot | enter | signal | down) "$@" ;;
    link) in_network wan ip link set dev "$2" "$3" ;;
    *) die "host.sh has no command '$1'" ;;
esac
