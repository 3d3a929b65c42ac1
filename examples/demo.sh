#!/bin/sh
# Runs the sweep on a pool of its own, and removes both afterwards.
set -eu
folder=$(mktemp -d)
export KUNTUR_HOME="$folder/pool" KUNTUR_CONFIG="$folder/empty.conf"
trap 'kuntur down -fast; rm -rf "$folder"' EXIT
trap 'exit 130' INT TERM

show() {
    printf '\n$ %s\n' "$*"
    "$@"
}

touch "$KUNTUR_CONFIG"
cp -R "$(dirname "$0")/sweep" "$folder"
cd "$folder/sweep"
show cat sweep.sub
show condor_submit sweep.sub
show condor_q
show condor_wait sweep.log
show condor_history -limit 3
show python3 report.py
