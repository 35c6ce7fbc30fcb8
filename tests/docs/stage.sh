# shellcheck shell=bash
# What a shell block of the manual runs in. Whatever servers and names it gives, it gets the test's own, which are
# in KAFKA, DB and TOPIC. Pipelines end with their topic, and a server takes a free port, where curl finds it.
set -euo pipefail

redirected() {
    arguments=()
    while (($#)); do
        case $1 in
        --brokers) arguments+=("$1" "$KAFKA") && shift ;;
        --postgres) arguments+=("$1" "$DB") && shift ;;
        --topic | --pipeline) arguments+=("$1" "$TOPIC") && shift ;;
        --route) arguments+=("$1" "${2%:*}:$TOPIC") && shift ;;
        *) arguments+=("$1") ;;
        esac
        shift
    done
    arguments+=(--set start_timeout=60s)
}

program() {
    redirected "${@:2}"
    "$BIN/windrow-$1" "${arguments[@]}"
}

server() {
    redirected "${@:2}" --listen 0 --set http.request_timeout=60s
    "$BIN/windrow-$1" "${arguments[@]}" 2>server.log &
    until port=$(grep -soP 'listening on http://127\.0\.0\.1:\K\d+' server.log); do
        kill -0 $! || { cat server.log && exit 1; }
        sleep 0.1
    done
}

windrow-admin() { program admin "$@"; }
windrow-aggregate() { program aggregate "$@" --until-end --threads 1; }
windrow-apm() { program apm "$@" --until-end --threads 1; }
windrow-produce() { program produce "$@"; }
windrow-minimal() {
    sed -i "s/^pipeline.*/pipeline = $TOPIC\nstart_timeout = 60s/" "$1"
    "$BIN/windrow-minimal" "$1"
}
windrow-ingest() { server ingest "$@" --set ingest.ack_timeout=60s; }
windrow-targeting() {
    if [[ $1 == serve ]]; then server targeting "$@" --max-wait-ms 60000; else program targeting "$@"; fi
}

curl() { command curl -q --noproxy '*' --silent --show-error --fail --connect-to "::127.0.0.1:$port" "$@"; }
tail() { cat "${@: -1}"; }
