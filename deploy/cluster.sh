#!/bin/sh
# Starts one process of a Dask cluster for adcore. Run it under a supervisor that restarts it.
#
#   cluster.sh scheduler [options of `dask scheduler`]
#   cluster.sh worker tcp://SCHEDULER:8786 FOLDER [options of `dask worker`]
#
# THE CLUSTER BELONGS ON A PRIVATE NETWORK. Whoever can reach a scheduler or a worker can run any code on it, and
# read the logs. Both listen on loopback unless PRIVATE_ADDRESS names this host's address on that network.
set -eu
listen="--host ${PRIVATE_ADDRESS:-127.0.0.1} --no-dashboard --dashboard-address 127.0.0.1:0"

case "${1:-}" in
scheduler)
    shift
    exec dask scheduler $listen "$@"
    ;;
worker)
    scheduler=$2 folder=$3
    shift 3
    # One process takes all of a host's cores and memory. FOLDER keeps its shards, so it should outlast a restart.
    exec dask worker "$scheduler" $listen --no-nanny --local-directory "$folder" "$@"
    ;;
*)
    sed -n '4,5s/^# *//p' "$0" >&2
    exit 2
    ;;
esac
