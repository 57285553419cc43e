# shellcheck shell=bash
# Images, assembled from directories and imported straight into the nodes: the sandbox has no registry.

SHELL_CONFIG='{"Cmd": ["sh"]}'

# blob LAYOUT MEDIA-TYPE <content: stores it, and prints its descriptor.
blob() {
    local file=$1/blob sum
    sum=$(tee "$file" | openssl dgst -sha256 -r | cut -c-64)
    printf '{"mediaType": "application/vnd.oci.image.%s", "digest": "sha256:%s", "size": %d}' \
        "$2" "$sum" "$(stat -c %s "$file")"
    mv "$file" "$1/blobs/sha256/$sum"
}

# oci_archive NAME CONFIG ROOT...: prints an OCI archive, with one layer for each root.
oci_archive() (
    local layout root layers config manifest
    layout=$(mktemp -d)
    trap 'rm -rf "$layout"' EXIT
    mkdir -p "$layout/blobs/sha256"
    layers=$(for root in "${@:3}"; do
        tar -C "$root" --sort=name --mtime=@0 --owner=0 --group=0 --numeric-owner --mode=a+rX -c . |
            blob "$layout" layer.v1.tar
    done | jq -s .)
    config=$(jq --arg architecture "$(dpkg --print-architecture)" --argjson config "$2" '{$architecture, os: "linux",
        config: ({Env: ["PATH=/usr/local/bin:/usr/bin:/bin"]} + $config),
        rootfs: {type: "layers", diff_ids: map(.digest)}}' <<<"$layers" | blob "$layout" config.v1+json)
    manifest=$(jq --argjson config "$config" '{schemaVersion: 2, mediaType: "application/vnd.oci.image.manifest.v1+json",
        $config, layers: .}' <<<"$layers" | blob "$layout" manifest.v1+json)
    jq --arg name "$1" '{schemaVersion: 2, manifests: [.annotations =
        {"io.containerd.image.name": $name, "org.opencontainers.image.ref.name": $name}]}' <<<"$manifest" >"$layout/index.json"
    echo '{"imageLayoutVersion": "1.0.0"}' >"$layout/oci-layout"
    tar -C "$layout" -c oci-layout index.json blobs
)

images() { as_root enter "$1" ctr --namespace k8s.io images "${@:2}"; }

# import_image <archive: into the sites of $INTO, or else all.
import_image() (
    local archive site targets
    archive=$(mktemp)
    trap 'rm "$archive"' EXIT
    cat >"$archive"
    read -ra targets <<<"${INTO:-${SITES[*]}}"
    for site in "${targets[@]}"; do images "$site" import - <"$archive" >/dev/null; done
)

# load_image NAME CONFIG ROOT...
load_image() { oci_archive "$@" | import_image; }

# new_root NAME: prints an empty directory in which to lay out an image.
new_root() {
    rm -rf "$STATE/images/$1"
    mkdir -p "$STATE/images/$1"
    echo "$STATE/images/$1"
}

# busybox_root [BELOW]: prints a root with those of busybox's programs that the root below it lacks.
busybox_root() {
    local root applet
    root=$(new_root busybox)
    mkdir -p "$root"/{usr/bin,etc,root,home,var,tmp}
    chmod 1777 "$root/tmp"
    ln -s usr/bin "$root/bin"
    printf '%s\n' root:x:0:0::/root:/bin/sh nobody:x:65534:65534::/home:/bin/false >"$root/etc/passwd"
    cp "$TOOLS/node/usr/bin/busybox" "$root/usr/bin"
    for applet in $("$root/usr/bin/busybox" --list); do
        [ -e "${1:-$root}/usr/bin/$applet" ] || [ "$applet" = busybox ] || ln -s busybox "$root/usr/bin/$applet"
    done
    echo "$root"
}

load_base_images() {
    local root
    root=$(new_root pause)
    cp "$TOOLS/node/usr/bin/catatonit" "$root/pause"
    load_image localhost/pause:sandbox '{"Entrypoint": ["/pause", "-P"], "User": "65535"}' "$root"
    load_image docker.io/library/busybox:1.37 "$SHELL_CONFIG" "$(busybox_root)"
    load_image localhost/bio:1 "$SHELL_CONFIG" "$TOOLS/bio" "$(busybox_root "$TOOLS/bio")"
    root=$(new_root prometheus)
    install -D -t "$root/usr/bin" "$TOOLS/conda/bin/prometheus"
    INTO=$HUB load_image localhost/prometheus:sandbox '{"Entrypoint": ["prometheus"]}' "$TOOLS/bio" "$root"
}

# stowage_image NAME:TAG BINARY: prints an OCI archive with the same content as deploy/Containerfile gives.
# It also trusts the certificates in the file $EXTRA_CA.
stowage_image() (
    local root
    root=$(mktemp -d)
    trap 'rm -rf "$root"' EXIT
    install -D "$2" "$root/usr/local/bin/stowage"
    mkdir -p "$root/etc/ssl/certs"
    awk 1 "$TOOLS"/node/usr/share/ca-certificates/mozilla/*.crt ${EXTRA_CA:+"$EXTRA_CA"} \
        >"$root/etc/ssl/certs/ca-certificates.crt"
    oci_archive "$1" "$(jq -n --arg tag "${1##*:}" '{Entrypoint: ["/usr/local/bin/stowage"], User: "65532:65532",
        Labels: {"org.opencontainers.image.version": $tag}}')" "$root"
)

require_static() {
    [ -x "$1" ] || die "$1 is not a program"
    [[ $(ldd "$1" 2>&1) != *"=>"* ]] || die "$1 is not linked statically: build it with make binary"
}
