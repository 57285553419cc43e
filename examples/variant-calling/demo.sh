#!/bin/bash
# demo.sh [NAMESPACE [SHEET]]: runs workflow.yaml in the sandbox, and checks it against the same commands on this
# machine. A sheet may have up to 70 samples, and gets the same reads for its first rows whatever follows them.
# The genome and the simulated reads are Bowtie 2's example data, from Debian's bowtie2-examples.
set -euo pipefail

NAMESPACE=${1:-default}
WORKFLOW=$(dirname "$0")/workflow.yaml
SHEET=${2:-$(dirname "$0")/samples.csv}
MOST_SAMPLES=70
EXAMPLES=${STOWAGE_SANDBOX:?run make sandbox-up, then . .sandbox/env}/tools/lambda/usr/share/doc/bowtie2/examples
LOCAL=$(mktemp -d)
DATA=$LOCAL/data
trap 'rm -rf "$LOCAL"' EXIT

step() { printf '\n== %s\n' "$*"; }
k() { kubectl --namespace "$NAMESPACE" "$@"; }
status() { k get workflows.stowage.dev variant-calling --output json | jq --raw-output ".status | $1"; }
query() { curl -fsS "$PROMETHEUS_URL/api/v1/query" --data-urlencode "query=$1" | jq .data.result; }

rows() { tail -n +2 "$SHEET" | tr , ' '; }
sites() { rows | cut -d' ' -f2 | sort -u; }
mates() { zcat "$EXAMPLES/reads/reads_$1.fq.gz" | paste - - - -; }

# Deals the read pairs out to the samples, and puts each sample at its site.
stage() {
    local sample site part=0
    mkdir "$DATA"
    zcat "$EXAMPLES/reference/lambda_virus.fa.gz" >"$DATA/genome"
    rclone copyto --quiet --checksum --no-update-modtime "$DATA/genome" "us-east:$NAMESPACE/lambda/genome.fa"
    paste <(mates 1) <(mates 2) |
        awk -v parts=$MOST_SAMPLES -v to="$LOCAL/part-" '{gsub("\t", "\n"); print >(to (NR - 1) % parts)}'
    while read -r sample site _; do
        mkdir -p "$LOCAL/$site"
        gzip --no-name <"$LOCAL/part-$part" | tee "$LOCAL/$site/$sample.fq.gz" >"$DATA/$sample.fq.gz"
        part=$((part + 1))
    done < <(rows)
    for site in $(sites); do
        rclone copy --quiet --checksum --no-update-modtime "$LOCAL/$site" "$site:$NAMESPACE/lambda/reads"
    done
}

run_in_clusters() {
    local end=$((SECONDS + 300)) line shown=
    k delete --filename "$WORKFLOW" --ignore-not-found >/dev/null
    rclone delete --quiet "us-east:$NAMESPACE/lambda" --include /variants.vcf
    stowage submit --namespace "$NAMESPACE" --filename "$WORKFLOW" --sheet "sample=$SHEET"
    until [[ $shown =~ ^(Succeeded|Failed|Cancelled) ]] || ((SECONDS > end)); do
        sleep 1
        line=$(status '[.phase // "Pending", .progress, .message] | map(values) | join("  ")')
        [ "$line" = "$shown" ] || echo "$line"
        shown=$line
    done
    [[ $shown = Succeeded* ]] || { status . >&2 && exit 1; }
}

# run STEP INPUT...: runs a step's own script here, with directories in place of /stowage/in and /stowage/out.
run() {
    rm -rf "$LOCAL/in" && mkdir "$LOCAL/in"
    (cd "$DATA" && realpath "${@:2}") | xargs ln -s -t "$LOCAL/in"
    (cd "$LOCAL" && sh -eu "$1.sh" 2>log) || { cat "$LOCAL/log" >&2 && exit 1; }
}

run_here() {
    local spec name sample sample_site region bams
    export sample sample_site region
    spec=$(k get --filename "$WORKFLOW" --output json | jq .spec)
    for name in $(jq --raw-output '.tasks[].name' <<<"$spec"); do
        jq --raw-output --arg name "$name" '.tasks[] | select(.name == $name).script' <<<"$spec" |
            sed "s|/stowage/in|$LOCAL/in|g; s|/stowage/out|$DATA|g" >"$LOCAL/$name.sh"
    done
    run index genome
    for sample in $(rows | cut -d' ' -f1); do run align index "$sample.fq.gz"; done
    for region in $(jq --raw-output '.lists.region.values[]' <<<"$spec"); do
        for sample_site in $(sites); do
            mapfile -t bams < <(rows | awk -v site="$sample_site" '$2 == site {print $1 ".bam"}')
            run call index "${bams[@]}" "${bams[@]/%/.bai}"
        done
        run merge "$DATA"/*."$region.bcf"
    done
    run concat "$DATA"/[0-9]*.bcf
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

    status '(.plan.guessedShare // 0) * 100 | round | select(. > 0) |
        "\(.)% of the plan rests on default guesses, as the Workflow states no runtimes. Later runs use what this one measured."'
    for _ in {1..30}; do
        [ "$(query "min(timestamp($series)) > $now")" = "[]" ] || break
        sleep 1
    done
    printf '\nIn Prometheus, for all runs of namespace %s:\n' "$NAMESPACE"
    query "sum by (datacenter) ($series)" | jq --raw-output '.[] | [.metric.datacenter, .value[1]] | @tsv' | sort |
        awk '{printf "%-23s %12.6f\n", $1, $2; total += $2} END {printf "%-23s %12.6f\n", "total", total}'
}

step "Putting the genome in us-east, and each of $(rows | wc -l) samples in its DataCenter"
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
make demo # again: every task is reused
kubectl apply --filename examples/hello.yaml
$PROMETHEUS_URL/graph?g0.expr=stowage_cost_total
make sandbox-down
END
