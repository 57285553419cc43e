# shellcheck shell=bash
# Starting the three sites, and the files with which people and tests reach them.

# One certificate serves the API and is also the administrator's identity.
make_credentials() (
    local key=(-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 365)
    mkdir "$STATE/$1"
    cd "$STATE/$1" || exit
    openssl req -x509 "${key[@]}" -subj "/CN=$1" -keyout ca.key -out ca.crt 2>openssl.log
    openssl req -x509 "${key[@]}" -subj /O=system:masters/CN=admin -CA ca.crt -CAkey ca.key \
        -addext basicConstraints=CA:FALSE -keyout admin.key -out admin.crt \
        -addext "subjectAltName=IP:$(site_address "$1"),IP:10.233.0.1,DNS:kubernetes.default.svc" 2>>openssl.log
    openssl genrsa -out accounts.key 2048
    openssl rand -hex 16 >store.key
    cat >kubeconfig <<END
apiVersion: v1
kind: Config
current-context: $1
clusters: [{name: $1, cluster: {server: "https://$(site_address "$1"):6443", certificate-authority: ca.crt}}]
users: [{name: $1, user: {client-certificate: admin.crt, client-key: admin.key}}]
contexts: [{name: $1, context: {cluster: $1, user: $1}}]
END
)

write_kubeconfig() (
    cd "$STATE" || exit
    KUBECONFIG=$(printf '%s/kubeconfig:' "${SITES[@]}") kubectl config view --flatten >kubeconfig
    kubectl config set-context hub --cluster "$HUB" --user "$HUB" >/dev/null
    kubectl config use-context hub >/dev/null
)

# The remote SITE-s3: is a whole store, and SITE: is its DataCenter's storage.url.
rclone_remotes() {
    cat <<END
[$1-s3]
type = s3
provider = Minio
endpoint = $(store_endpoint "$1")
access_key_id = $1
secret_access_key = $(<"$STATE/$1/store.key")

[$1]
type = alias
remote = $1-s3:$1/stowage

END
}

write_env() {
    local site addresses
    for site in "${SITES[@]}"; do
        rclone_remotes "$site"
        addresses+=$(site_address "$site"),
    done >"$STATE/rclone.conf"
    cat >"$STATE/env" <<END
export STOWAGE_SANDBOX=${STATE@Q}
export PATH="\$STOWAGE_SANDBOX/bin:\$STOWAGE_SANDBOX/tools/bin:\$PATH"
export KUBECONFIG="\$STOWAGE_SANDBOX/kubeconfig" KUBECACHEDIR="\$STOWAGE_SANDBOX/kube-cache"
export RCLONE_CONFIG="\$STOWAGE_SANDBOX/rclone.conf"
export PROMETHEUS_URL=http://$(site_address "$HUB"):30090
export no_proxy="$addresses\${no_proxy:-\${NO_PROXY:-}}"
export NO_PROXY="\$no_proxy"
END
}

use_sandbox() {
    [ -e "$STATE/env" ] || die "no sandbox is up in $STATE: run make sandbox-up"
    # shellcheck source=/dev/null
    . "$STATE/env"
}

await_site() {
    retry 300 kubectl --context "$1" wait --for condition=Ready "node/$1" --timeout 60s
    retry 60 kubectl --context "$1" get serviceaccount/default configmap/kube-root-ca.crt
    retry 60 rclone mkdir "$1-s3:$1"
    kubectl --context "$1" apply --filename "$HERE/namespace.yaml" >/dev/null
    kubectl --context "$1" --namespace stowage create secret generic storage \
        --from-literal AWS_ACCESS_KEY_ID="$1" --from-literal AWS_SECRET_ACCESS_KEY="$(<"$STATE/$1/store.key")" >/dev/null
}

is_running() {
    [ -e "$STATE/started" ] && is_ours "$STATE/$HUB.pid"
}

stop_clusters() {
    [ -e "$STATE" ] || return 0
    [ -L "$STATE/tools" ] || die "$STATE is not a sandbox, so it is left alone"
    as_root down
}

start_clusters() {
    local site
    stop_clusters
    say "starting ${SITES[*]}, with logs in $STATE"
    mkdir -p "$STATE/bin"
    chmod 700 "$STATE"
    ln -s "$TOOLS" "$STATE/tools"
    as_root up
    for_each make_credentials "${SITES[@]}"
    for site in "${SITES[@]}"; do as_root start "$site"; done
    write_env
    use_sandbox
    write_kubeconfig
    for site in "${SITES[@]}"; do retry 120 images "$site" list; done
    load_base_images
    for_each await_site "${SITES[@]}"
    touch "$STATE/started"
}
