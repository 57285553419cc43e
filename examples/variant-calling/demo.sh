#!/bin/bash
# demo.sh [NAMESPACE]: runs workflow.yaml in the sandbox, and checks it against the same commands on this machine.
# The genome and the simulated reads are Bowtie 2's example data, from Debian's bowtie2-examples.
set -euo pipefail

NAMESPACE=${1:-default}
WORKFLOW=$(dirname "$0")/workflow.yaml
EXAMPLES=${STOWAGE_SANDBOX:?run make sandbox-up, then . .sandbox/env}/tools/lambda/usr/share/doc/bowtie2/examples
LOCAL=$(mktemp -d)
DATA=$LOCAL/data
trap 'rm -rf "$LOCAL"' EXIT

step() { printf '\n== %s\n' "$*"; }
k() { kubectl --namespace "$NAMESPACE" "$@"; }
status() { k get workflows.stowage.dev variant-calling --output json | jq --raw-output ".status | $1"; }
query() { curl -fsS "$PROMETHEUS_URL/api/v1/query" --data-urlencode "query=$1" | jq .data.result; }

# Deals the read pairs out to the three sites.
stage() {
    local site part=0 mate reads
    mkdir "$DATA"
    zcat "$EXAMPLES/reference/lambda_virus.fa.gz" >"$DATA/genome"
    rclone copyto --quiet "$DATA/genome" "us-east:$NAMESPACE/lambda/genome.fa"
    for site in us-east:east us-west:west eu-central:eu; do
        reads=$DATA/reads-${site#*:}
        mkdir "$reads"
        for mate in 1 2; do
            zcat "$EXAMPLES/reads/reads_$mate.fq.gz" | awk -v part=$part 'int((NR - 1) / 4) % 3 == part' |
                gzip --no-name >"$reads/$mate.fq.gz"
        done
        rclone sync --quiet --checksum "$reads" "${site%:*}:$NAMESPACE/lambda/reads"
        part=$((part + 1))
    done
}

run_in_clusters() {
    local end=$((SECONDS + 300)) line shown=
    k delete --filename "$WORKFLOW" --ignore-not-found >/dev/null
    rclone delete --quiet "us-east:$NAMESPACE/lambda" --include /variants.vcf
    k apply --filename "$WORKFLOW"
    until [[ $shown =~ ^(Succeeded|Failed|Cancelled) ]] || ((SECONDS > end)); do
        sleep 1
        line=$(status '[.phase // "Pending", .progress, .message] | map(values) | join("  ")')
        [ "$line" = "$shown" ] || echo "$line"
        shown=$line
    done
    [[ $shown = Succeeded* ]] || { status . >&2 && exit 1; }
}

# The Workflow's own commands, in the order written, with one directory in place of /stowage/in and /stowage/out.
run_here() {
    k get --filename "$WORKFLOW" --output json | jq --raw-output --arg data "$DATA" \
        '.spec.tasks[] | .command + (.args // []) | map(gsub("/stowage/(in|out)"; $data)) | @sh' >"$LOCAL/commands"
    (cd "$LOCAL" && sh -e commands 2>log) || { cat "$LOCAL/log" >&2 && exit 1; }
}

# Header lines hold dates and paths, so only the calls are compared.
compare() {
    grep -v '^##' "$DATA/variants" >"$LOCAL/expected"
    rclone cat "us-east:$NAMESPACE/lambda/variants.vcf" | grep -v '^##' | diff "$LOCAL/expected" -
    echo "The same $(grep -vc '^#' "$LOCAL/expected") variants."
}

report_cost() {
    local series="stowage_cost_total{tenant=\"$NAMESPACE\"}" now
    now=$(date +%s)
    printf '%-10s %12s %12s\n' "" planned metered
    # shellcheck disable=SC2016 # a variable of jq
    status '("compute", "transfer", "storage", "total") as $kind | [$kind, .plan.cost[$kind], .cost[$kind]] | @tsv' |
        awk '{printf "%-10s %12.6f %12.6f\n", $1, $2, $3}'

    for _ in {1..30}; do
        [ "$(query "min(timestamp($series)) > $now")" = "[]" ] || break
        sleep 1
    done
    printf '\nIn Prometheus, for all runs of namespace %s:\n' "$NAMESPACE"
    query "sum by (datacenter) ($series)" | jq --raw-output '.[] | [.metric.datacenter, .value[1]] | @tsv' | sort |
        awk '{printf "%-23s %12.6f\n", $1, $2; total += $2} END {printf "%-23s %12.6f\n", "total", total}'
}

step "Putting the genome in us-east, and a third of the reads in each DataCenter"
stage
step "Running $WORKFLOW"
run_in_clusters
echo "Finished in $(status '(.finishedAt | fromdate) - (.startedAt | fromdate)') s."
step "Comparing with the same commands on this machine"
run_here
compare
step "Cost, in US dollars"
report_cost
step "Where to look next"
cat <<END
. $(realpath --relative-base . "$STOWAGE_SANDBOX/env")
kubectl get datacenters
kubectl --namespace $NAMESPACE describe swf variant-calling
rclone cat us-east:$NAMESPACE/lambda/variants.vcf
kubectl apply --filename examples/hello.yaml
$PROMETHEUS_URL/graph?g0.expr=stowage_cost_total
make sandbox-down
END
