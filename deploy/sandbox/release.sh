# shellcheck shell=bash
# Stowage itself in the sandbox: the image, a Helm release in each cluster, Prometheus and the DataCenters.

IMAGE=localhost/stowage
CHART=$REPO/charts/stowage

# Gives up as soon as the new image is seen to crash again and again.
await_rollout() {
    local scope=(--context "$1" --namespace stowage --selector "$ROLLED") end=$((SECONDS + 300))
    until kubectl rollout status deployment "${scope[@]}" --timeout 10s &>/dev/null; do
        ((SECONDS < end)) || return 1
        kubectl get pods "${scope[@]}" --output json | jq --exit-status --arg image "$IMAGE:$TAG" '
            all(.items[].status.containerStatuses[]?; .image != $image or .state.waiting.reason != "CrashLoopBackOff")
        ' >/dev/null || return 1
        sleep 1
    done
}

upgrade_release() {
    local hub=false secrets='[]'
    # The members' kubeconfigs lie in this agent's namespace.
    [ "$1" != "$HUB" ] || hub=true secrets='["storage"]'
    helm upgrade --install stowage "$CHART" --kube-context "$1" --namespace stowage \
        --force-conflicts --take-ownership --history-max 2 --set "hub.enabled=$hub,image.repository=$IMAGE" \
        --set-json "agent.storageSecrets=$secrets" \
        --set-string "hub.imageTag=$(<"$STATE/hub.tag"),agent.imageTag=$(<"$STATE/agent.tag")" >/dev/null
    await_rollout "$1" || die "Stowage did not start in $1:$(echo && site_logs "$1")"
    images "$1" list --quiet "name~=^$IMAGE:" |
        { grep -vF -f "$STATE/hub.tag" -f "$STATE/agent.tag" || true; } |
        while read -r unused; do forget_image "$1" "$unused"; done
}

# The kubelet's runtime also lists an image under its id, which would keep the layers.
forget_image() {
    local digest names
    digest=$(images "$1" list "name==$2" | awk 'NR == 2 {print $3}')
    mapfile -t names < <(images "$1" list --quiet "target.digest==$digest")
    images "$1" remove "${names[@]}" >/dev/null
}

# reload BINARY [hub|agent]: into both, unless one is named.
reload() (
    local binary=${1:?name a binary} part=${2:-} TAG targets=("${SITES[@]}")
    [[ $part =~ ^(hub|agent|)$ ]] || die "cannot reload '$part': choose hub or agent"
    require_static "$binary"
    exec 9>"$STATE/reload.lock"
    flock 9

    [ -e "$STATE/hub.tag" ] || part=
    [ "$part" != hub ] || targets=("$HUB")
    TAG=$(openssl dgst -sha256 -r "$binary" | cut -c-12)
    say "loading $IMAGE:$TAG into ${targets[*]}"
    stowage_image "$IMAGE:$TAG" "$binary" | INTO=${targets[*]} import_image
    [ "$part" = agent ] || { echo "$TAG" >"$STATE/hub.tag" && install "$binary" "$STATE/bin/stowage"; }
    ln -sf stowage "$STATE/bin/kubectl-stowage"
    [ "$part" = hub ] || echo "$TAG" >"$STATE/agent.tag"
    ROLLED="app.kubernetes.io/component in (${part:-hub,agent})" for_each upgrade_release "${targets[@]}"
)

# install_dist DIRECTORY: from the files of `make dist` alone. The last site takes the plain manifest, the others the chart.
install_dist() (
    local ROLLED="app.kubernetes.io/component in (hub,agent)" plain=${SITES[-1]} TAG CHART
    cd "$1" || exit
    sha256sum --check --quiet SHA256SUMS
    tar -x -f stowage-*-linux-*.tar.gz -C "$STATE/bin" --strip-components 1
    TAG=$(stowage --version | cut -d' ' -f2)
    CHART=stowage-$TAG.tgz
    say "installing $TAG from $1"
    import_image <"stowage-$TAG-image.tar"
    echo "$TAG" | tee "$STATE/hub.tag" >"$STATE/agent.tag"
    kubectl --context "$plain" apply --server-side --force-conflicts --filename install-member.yaml >/dev/null
    for_each upgrade_release "${SITES[@]::${#SITES[@]}-1}"
    await_rollout "$plain" || die "Stowage did not start in $plain:$(echo && site_logs "$plain")"
)

install_prometheus() {
    kubectl apply --kustomize "$HERE/prometheus" >/dev/null
}

join_sites() {
    local site context
    kubectl apply --filename "$REPO/examples/sites/providers.yaml" >/dev/null
    for site in "${SITES[@]}"; do
        context=(--context "$site")
        [ "$site" != "$HUB" ] || context=()
        stowage join --filename "$REPO/examples/sites/$site.yaml" --storage-endpoint "$(store_endpoint "$site")" \
            "${context[@]}" >/dev/null
    done
}

await_ready() {
    kubectl wait --for condition=Ready "${SITES[@]/#/datacenter/}" --timeout 120s >/dev/null ||
        die "the DataCenters are not Ready:$(echo && kubectl get datacenters)"
    retry 120 curl -fsS "$PROMETHEUS_URL/-/ready"
}

site_logs() {
    echo "== $1"
    kubectl --context "$1" get pods --all-namespaces
    kubectl --context "$1" --namespace stowage logs --selector app.kubernetes.io/name=stowage --prefix --tail 100
}
