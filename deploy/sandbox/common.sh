# shellcheck shell=bash
# What the sandbox's scripts share: the sites, where the state lies, and small helpers.

HERE=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
REPO=${HERE%/deploy/sandbox}
STATE=$(realpath -m "${STOWAGE_SANDBOX:-$REPO/.sandbox}")
# The DataCenters of examples/sites. The first one's cluster is also the hub.
SITES=(us-east us-west eu-central)
HUB=${SITES[0]}
export REPO HUB

say() { echo "${PROGRAM:-sandbox}: $*" >&2; }
die() { say "$*"; exit 1; }

# retry SECONDS COMMAND...: until it succeeds, or else shows its last failure.
retry() {
    local end=$((SECONDS + $1)) output
    shift
    until output=$("$@" 2>&1); do
        ((SECONDS < end)) || die "timed out: $*: $output"
        sleep 0.5
    done
}

# for_each FUNCTION ITEM...: all at once. Fails if any call does.
for_each() {
    local item pid pids=() status=0
    for item in "${@:2}"; do
        "$1" "$item" &
        pids+=($!)
    done
    for pid in "${pids[@]}"; do wait "$pid" || status=1; done
    return $status
}

# site_number SITE: from 1.
site_number() {
    local i
    for i in "${!SITES[@]}"; do
        if [ "${SITES[i]}" = "$1" ]; then echo $((i + 1)); return; fi
    done
    die "no site is called '$1': choose from ${SITES[*]}"
}

# Each sandbox on a host has a slot, which gives it a subnet of its own.
subnet() { echo "10.231.$(<"$STATE/slot")"; }
site_address() { echo "$(subnet).$(site_number "$1")"; }
store_endpoint() { echo "http://$(site_address "$1"):9000"; }

# is_ours FILE: whether the process id in it is still this sandbox's. After a reboot it may be anyone's.
is_ours() { grep -qsF "/$(basename "$(head -1 "$STATE/cgroups")")/" "/proc/$(<"$1")/cgroup"; }

# as_root COMMAND...: a command of host.sh, which holds all that needs root.
as_root() {
    local sudo=()
    [ "$EUID" = 0 ] || sudo=(sudo)
    "${sudo[@]}" env STOWAGE_SANDBOX="$STATE" "$HERE/host.sh" "$@"
}
