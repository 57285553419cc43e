#!/bin/bash
# dist.sh BINARY DIRECTORY [REPOSITORY]: writes the files of a release, which docs/install.md lists.
# The chart and the manifests pull the image from REPOSITORY.
set -euo pipefail
shopt -s inherit_errexit
PROGRAM=dist
# shellcheck source=deploy/sandbox/common.sh
. "$(dirname "$0")/sandbox/common.sh"
# shellcheck source=deploy/sandbox/tools.sh
. "$HERE/tools.sh"
# shellcheck source=deploy/sandbox/images.sh
. "$HERE/images.sh"

# Most of their licences ask that their text go with the binary.
dependency_licences() {
    local directory title
    echo "The stowage binary is linked statically with the GNU C Library (LGPL-2.1-or-later), Rust's standard library"
    echo "(MIT OR Apache-2.0), and those of these crates that are not only used to build it."
    cargo metadata --locked --manifest-path "$REPO/Cargo.toml" --format-version 1 --filter-platform host-tuple |
        jq --raw-output '.packages[] | select(.source) |
            [(.manifest_path | rtrimstr("/Cargo.toml")), "\(.name) \(.version): \(.license)"] | @tsv' |
        while IFS=$'\t' read -r directory title; do
            printf '\n======== %s\n\n' "$title"
            find "$directory" -maxdepth 2 -type f \( -iname 'licen[cs]e*' -o -iname 'copying*' -o -iname 'notice*' \) \
                -print0 | sort -z | xargs -0 -r awk 1
        done
}

binary_archive() {
    local name
    name=stowage-$VERSION-linux-$(dpkg --print-architecture)
    install -D "$BINARY" "$WORK/$name/stowage"
    ln -s stowage "$WORK/$name/kubectl-stowage"
    cp "$REPO/LICENSE" "$WORK/$name"
    dependency_licences >"$WORK/$name/THIRD-PARTY"
    tar -C "$WORK" --sort=name --owner=0 --group=0 --numeric-owner -czf "$OUT/$name.tar.gz" "$name"
}

chart() {
    cp -r "$REPO/charts/stowage" "$WORK/chart"
    sed -i "s|^  repository: .*|  repository: $REPOSITORY|" "$WORK/chart/values.yaml"
    helm package "$WORK/chart" --destination "$OUT" >/dev/null
}

# manifest HELM-ARGUMENT...: what the packaged chart installs, with its namespace.
manifest() {
    echo "# Stowage $VERSION. Install it with: kubectl apply --server-side --filename THIS_FILE"
    cat "$HERE/namespace.yaml"
    helm template stowage "$OUT/stowage-$VERSION.tgz" --namespace stowage --kube-version 1.33.0 "$@" |
        grep -v 'app.kubernetes.io/managed-by: Helm$'
}

BINARY=${1:?name a binary} DIRECTORY=${2:?name a directory} REPOSITORY=${3:-localhost/stowage}
[[ $REPOSITORY =~ ^[a-z0-9.-]+(:[0-9]+)?(/[a-z0-9._-]+)+$ ]] ||
    die "'$REPOSITORY' is not a repository: write it as example.org/stowage, with no tag"
[ -z "${EXTRA_CA:-}" ] || grep -qs 'BEGIN CERTIFICATE' "$EXTRA_CA" || die "EXTRA_CA: $EXTRA_CA holds no PEM certificate"
[ -z "${EXTRA_CA:-}" ] || ! grep -q 'PRIVATE KEY' "$EXTRA_CA" || die "EXTRA_CA: $EXTRA_CA holds a private key"
require_static "$BINARY"
install_tools
PATH=$TOOLS/bin:$PATH
VERSION=$("$(realpath "$BINARY")" --version | cut -d' ' -f2)
WORK=$(mktemp -d) OUT=$WORK/out
trap 'rm -rf "$WORK"' EXIT

mkdir "$OUT"
binary_archive
stowage_image "$REPOSITORY:$VERSION" "$BINARY" >"$OUT/stowage-$VERSION-image.tar"
chart
# The members' kubeconfigs lie in the namespace that this agent shares with the hub.
manifest --set 'agent.storageSecrets={storage}' >"$OUT/install.yaml"
manifest --set hub.enabled=false >"$OUT/install-member.yaml"
(cd "$OUT" && sha256sum -- * >"$WORK/SHA256SUMS")

mkdir -p "$DIRECTORY"
mv "$OUT"/* "$WORK/SHA256SUMS" "$DIRECTORY"
say "wrote to $DIRECTORY:$(awk '{printf "\n  %s", $2}' "$DIRECTORY/SHA256SUMS")"
