#!/usr/bin/env bash
# Runs two regions and a satellite on loopback until Ctrl-C, for trying a fail-over.
# Needs fdbserver and fdbcli 7.3 on PATH, and a kupon built with `--features fdb`.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
kupon=${KUPON_BINARY:-$here/../../target/release/kupon}
PATH=$PATH:/usr/sbin # where FoundationDB's packages put fdbserver
for program in fdbserver fdbcli "$kupon"; do
    command -v "$program" >/dev/null || { echo "error: cannot find $program" >&2; exit 1; }
done

folder=$(mktemp -d)
stop() {
    mapfile -t running < <(jobs -pr)
    kill -KILL "${running[@]}" || true
    wait
    rm -rf "$folder"
}
trap 'stop 2>/dev/null' EXIT
cd "$folder"

declare -A pids
export KUPON_KEY=${KUPON_KEY:-one-host-$RANDOM$RANDOM$RANDOM}
echo "kupon:onehost@127.0.0.1:4601,127.0.0.1:4602,127.0.0.1:4603" >fdb.cluster

start_store() {
    local zone=$1 port=$2
    mkdir "fdb-$zone"
    fdbserver --cluster-file fdb.cluster --public-address "127.0.0.1:$port" \
        --datacenter-id "$zone" --machine-id "$zone" --datadir "fdb-$zone" --logdir "fdb-$zone" >/dev/null &
    pids[$zone]+=" $!"
}

start_node() {
    local name=$1 zone=$2 port=$3
    "$kupon" serve --fdb fdb.cluster --data "$name" --node "$name" --zone "$zone" --log warn \
        --listen "127.0.0.1:$port" --peer-listen "127.0.0.1:$((port + 1))" &
    pids[$zone]+=" $!"
    until "$kupon" cluster status --url "http://127.0.0.1:$port" >/dev/null 2>&1; do
        kill -0 $! 2>/dev/null || { echo "error: $name did not start" >&2; exit 1; }
        sleep 0.2
    done
}

start_store east 4601
start_store west 4602
start_store satellite 4603
cp "$here/regions.json" .
fdbcli -C fdb.cluster --timeout 60 --exec "fileconfigure new regions.json"
echo "Waiting for the second region's first copy, which takes about a minute."
until [[ $(fdbcli -C fdb.cluster --timeout 10 --exec status 2>&1) == *$'- Healthy\n'* ]]; do
    [ "$SECONDS" -lt 300 ] || { echo "error: FoundationDB does not become healthy" >&2; exit 1; }
    sleep 2
done

start_node west-1 west 7340
start_node east-1 east 7350
start_node east-2 east 7360

cat <<MESSAGE

Kupon is running. In another shell:

  export KUPON_URL=http://127.0.0.1:7340 KUPON_KEY=$KUPON_KEY
  kupon cluster status
  kill -9${pids[east]}    # lose the primary region
  kupon cluster status

Ctrl-C here stops everything and deletes $folder.
MESSAGE
wait
