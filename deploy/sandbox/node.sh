#!/bin/bash
# One site: a one-node Kubernetes cluster and an S3 server.
# It runs as PID 1 of its own PID, mount, network, UTS, IPC and cgroup namespaces.
set -euo pipefail
# shellcheck source=deploy/sandbox/common.sh
. "$(dirname "$0")/common.sh"
# shellcheck source=deploy/sandbox/cgroups.sh
. "$HERE/cgroups.sh"
[ $$ = 1 ] || die "only host.sh starts node.sh"

# What the node advertises, whatever the host has: room for all the pools of examples/sites.
CPUS=32 MEMORY_GIB=128
SITE=$1 ADDRESS=$(site_address "$1") PODS=10.232.0.0/24 SERVICES=10.233.0.0/24
NODE=/run/sandbox/node TOOLS=/run/sandbox/tools

# Private copies of the paths that the kubelet, containerd and CNI hard-code. They also keep socket paths short.
mount_directories() {
    cd "$STATE/$SITE"
    mkdir -p var/lib var/log cni fake
    mount -n -t tmpfs tmpfs /run
    mkdir -p $NODE $TOOLS
    mount --bind --no-canonicalize . $NODE
    mount --bind --no-canonicalize ../tools/ $TOOLS
    cd $NODE
    mount --bind var/lib /var/lib
    mount --bind var/log /var/log
    export HOME=$NODE PATH=$TOOLS/sbin:$PATH
}

# fake FILE <content
fake() {
    cat >"fake/${1##*/}"
    mount --bind "fake/${1##*/}" "$1"
}

# The host's kernel settings become read-only, and the kubelet reads the values that it wants from plain files.
protect_kernel() {
    local dir setting
    for dir in vm kernel fs; do mount --bind -o ro /proc/sys/$dir /proc/sys/$dir; done
    for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
        kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
        fake "/proc/sys/${setting%=*}" <<<"${setting#*=}"
    done
}

# mount_cgroups TYPE: mounted again, our part of the cgroup tree appears as the root.
mount_cgroups() {
    local controller dir
    mount -t sysfs -o ro sysfs /sys
    if [ "$1" = cgroup2fs ]; then
        mount -t cgroup2 cgroup2 /sys/fs/cgroup
        delegate_controllers /sys/fs/cgroup
        return
    fi
    mount -t tmpfs tmpfs /sys/fs/cgroup
    while IFS=: read -r _ controller _; do
        [ -n "$controller" ] || continue
        dir=/sys/fs/cgroup/${controller#name=}
        mkdir "$dir"
        mount -t cgroup -o "$controller" cgroup "$dir"
    done </proc/self/cgroup
}

# The kubelet counts CPU directories in sysfs, of which only real ones may be online, and reads MemTotal.
fake_hardware() {
    local online memory i dir
    online=$(sed -n 's/^Cpus_allowed_list:\s*//p' /proc/self/status)
    mount -t tmpfs tmpfs /sys/devices/system/node
    mount -t tmpfs tmpfs /sys/devices/system/cpu
    echo "$online" >/sys/devices/system/cpu/online
    for ((i = 0; i < CPUS; i++)); do
        dir=/sys/devices/system/cpu/cpu$i/topology
        mkdir -p "$dir"
        echo $i >"$dir/core_id"
        echo 0 >"$dir/physical_package_id"
    done
    memory=$(sed "s/^MemTotal:.*/MemTotal: $((MEMORY_GIB << 20)) kB/" /proc/meminfo)
    fake /proc/meminfo <<<"$memory"
}

# There is no default route: nothing here can reach beyond the sandbox's subnet.
configure_network() {
    ip link set lo up
    ip address add "$ADDRESS/24" dev eth0
    ip link set eth0 up
    ip route add $SERVICES dev eth0
    nft "table ip sandbox { chain out {
        type nat hook postrouting priority srcnat; ip saddr $PODS oifname eth0 masquerade; }; }"
    cat >cni/10-bridge.conflist <<END
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "cni0", "isDefaultGateway": true,
  "hairpinMode": true, "ipam": {"type": "host-local", "subnet": "$PODS"}}]}
END
}

configure_runtime() {
    # crun starts pods faster, but conda-forge builds it without eBPF, with which cgroup v2 restricts devices.
    local runtime=crun
    [ "$(cgroup_type)" != cgroup2fs ] || runtime=runc
    cat >containerd.toml <<END
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:sandbox"
restrict_oom_score_adj = true
disable_apparmor = true
cni = {bin_dir = "$TOOLS/conda/lib/cni", conf_dir = "$NODE/cni"}
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = {BinaryName = "$runtime"}
END
    cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
authentication: {x509: {clientCAFile: $NODE/ca.crt}}
volumePluginDir: /var/lib/kubelet/volume-plugins
resolvConf: ""
failSwapOn: false
oomScoreAdj: 0
makeIPTablesUtilChains: false
imageGCHighThresholdPercent: 100 # a collected image could never be pulled again
evictionHard: {memory.available: 100Mi}
END
}

# Restarts the program whenever it ends, so that a test can kill it.
supervise() {
    while true; do
        "$@" &
        echo $! >"$1.pid"
        wait $! || sleep 1
    done >"$1.log" 2>&1 &
}

run() {
    supervise containerd --config containerd.toml
    supervise etcd --data-dir etcd --unsafe-no-fsync
    MINIO_ROOT_USER=$SITE MINIO_ROOT_PASSWORD=$(<store.key) MINIO_UPDATE=off MINIO_CALLHOME_ENABLE=off \
        MINIO_BROWSER=off MINIO_PROMETHEUS_AUTH_TYPE=public supervise minio server --address "$ADDRESS:9000" s3
    supervise kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address "$ADDRESS" \
        --service-cluster-ip-range $SERVICES --authorization-mode RBAC --client-ca-file ca.crt \
        --tls-cert-file admin.crt --tls-private-key-file admin.key --kubelet-preferred-address-types InternalIP \
        --kubelet-client-certificate admin.crt --kubelet-client-key admin.key \
        --service-account-issuer https://kubernetes.default.svc \
        --service-account-key-file accounts.key --service-account-signing-key-file accounts.key
    retry 300 curl -fsS --cacert ca.crt "https://$ADDRESS:6443/readyz"
    supervise kube-controller-manager --kubeconfig kubeconfig --leader-elect=false --secure-port 0 \
        --root-ca-file ca.crt --service-account-private-key-file accounts.key \
        --flex-volume-plugin-dir /var/lib/kubelet/volume-plugins
    supervise kube-scheduler --kubeconfig kubeconfig --leader-elect=false --secure-port 0
    supervise kubelet --kubeconfig kubeconfig --config kubelet.yaml --node-ip "$ADDRESS"
    # The size of the conntrack table is host-wide, so kube-proxy must leave it alone.
    supervise kube-proxy --kubeconfig kubeconfig --proxy-mode nftables --cluster-cidr $PODS \
        --conntrack-max-per-core 0 --oom-score-adj 0
    wait
}

hostname "$SITE"
mount_directories
protect_kernel
mount_cgroups "$(cgroup_type)"
fake_hardware
mount --make-rshared / # only among our own mounts: unshare has cut them off from the host's
configure_network
configure_runtime
run
