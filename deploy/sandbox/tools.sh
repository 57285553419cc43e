# shellcheck shell=bash
# The programs that the sandbox runs, unpacked into a cache that all sandboxes share. Nothing is installed on the host.

CONDA_PACKAGES=(
    'kubernetes-server=1.34.3' 'kubernetes-node=1.34.3' 'kubernetes-client=1.34.3' 'kubernetes-helm=4.2'
    'etcd=3.4.16' 'crun=1.27' 'cni-plugins=1.3.0' 'prometheus=2.34.0' 'minio-server=2025.01.20.14.49.07'
    'runc=1.4.1' 'rclone' 'shellcheck=0.11' 'cargo-deny=0.19' 'cargo-machete=0.9'
)
# Named for this file's content, so that a change here installs afresh.
TOOLS=${XDG_CACHE_HOME:-$HOME/.cache}/stowage/tools-$(sha256sum <"${BASH_SOURCE[0]}" | cut -c-8)

# Names everything that is missing at once.
check_prerequisites() {
    local need missing=()
    [ "$(uname -s)" = Linux ] || die "needs Linux"
    command -v apt-get >/dev/null || die "needs Debian or Ubuntu, whose packages it unpacks"
    for need in ip:iproute2 unshare:util-linux nsenter:util-linux flock:util-linux openssl:openssl jq:jq curl:curl; do
        PATH=$PATH:/usr/sbin command -v "${need%:*}" >/dev/null || missing+=("${need%:*}: apt-get install ${need#*:}")
    done
    [ "$EUID" = 0 ] || command -v sudo >/dev/null || missing+=("sudo: apt-get install sudo, or run as root")
    [ -e "$TOOLS/complete" ] || command -v micromamba >/dev/null ||
        missing+=("micromamba: https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html")
    ((${#missing[@]} == 0)) || die "please install$(printf '\n  %s' "${missing[@]}")"
}

# apt-get with lists of its own and no memory of what is installed: the host's may be stale, and it needs no root.
private_apt() {
    mkdir -p "$TOOLS"/apt/{lists,archives}/partial
    apt-get -qq -y -o Dir::State::status=/dev/null -o Dir::State::lists="$TOOLS/apt/lists" \
        -o Dir::Cache="$TOOLS/apt" -o Dir::Cache::archives="$TOOLS/apt/archives" \
        -o Debug::NoLocking=true -o APT::Sandbox::User="$(id -un)" "$@"
}

# unpack_debs NAME PACKAGE...: these packages and their dependencies, as a root file system at $TOOLS/NAME.
unpack_debs() {
    local root=$TOOLS/$1 dir deb
    for dir in bin sbin lib lib64; do
        mkdir -p "$root/usr/$dir"
        ln -s "usr/$dir" "$root/$dir"
    done
    private_apt install --download-only --no-install-recommends "${@:2}"
    for deb in "$TOOLS"/apt/archives/*.deb; do
        dpkg-deb --fsys-tarfile "$deb" | tar -x -C "$root" --keep-directory-symlink --exclude ./usr/share/man
        rm "$deb"
    done
}

# wrap DIRECTORY ROOT PROGRAM: runs a program of an unpacked root with that root's own libraries.
wrap() {
    local script=$TOOLS/$1/${3##*/} loader
    loader=$(cd "$TOOLS" && echo "$2"/usr/lib/*-linux-gnu/ld-linux-*)
    cat >"$script" <<END
#!/bin/sh
tools=\${0%/*}/..
exec "\$tools/$loader" --library-path "\$tools/${loader%/*}" "\$tools/$2/$3" "\$@"
END
    chmod +x "$script"
}

fetch_tools() {
    local program
    say "fetching Kubernetes and the other tools into $TOOLS (once, about 2 GiB)"
    rm -rf "$TOOLS"
    mkdir -p "$TOOLS"/{bin,sbin}
    micromamba create -q -y -r "$TOOLS/mamba" -p "$TOOLS/conda" --override-channels -c conda-forge \
        "${CONDA_PACKAGES[@]}" >/dev/null
    private_apt update
    unpack_debs node containerd busybox-static catatonit nftables ca-certificates
    unpack_debs bio bwa samtools bcftools
    unpack_debs lambda bowtie2-examples
    unpack_debs promtool prometheus
    rm -rf "$TOOLS"/{apt,mamba}

    # bin is for people and tests, and sbin for the nodes. Links are relative, as nodes mount the tree elsewhere.
    ln -sr "$TOOLS"/conda/bin/{kubectl,helm,rclone,minio,shellcheck,cargo-deny,cargo-machete} "$TOOLS/bin"
    ln -sr "$TOOLS"/conda/bin/{kube-*,kubelet,etcd,crun,runc,minio} "$TOOLS"/node/usr/bin/{containerd*,ctr} "$TOOLS/sbin"
    wrap sbin node usr/sbin/nft
    wrap bin promtool usr/bin/promtool
    for program in bwa samtools bcftools; do wrap bin bio "usr/bin/$program"; done
    touch "$TOOLS/complete"
}

install_tools() {
    check_prerequisites
    mkdir -p "${TOOLS%/*}"
    (
        flock 9
        [ -e "$TOOLS/complete" ] || fetch_tools
    ) 9>"$TOOLS.lock"
}
