#!/bin/sh
# Runs the sweep on a pool of its own, and removes both afterwards.
set -eu
directory=$(mktemp -d)
export KUNTUR_HOME="$directory/pool" KUNTUR_CONFIG="$directory/empty.conf"
trap 'kuntur down -fast; rm -rf "$directory"' EXIT
trap 'exit 130' INT TERM

show() {
    printf '\n$ %s\n' "$*"
    "$@"
}

touch "$KUNTUR_CONFIG"
cp -R "$(dirname "$0")/sweep" "$directory"
cd "$directory/sweep"
show cat sweep.sub
show condor_submit sweep.sub
show condor_q
show condor_wait sweep.log
show condor_history -limit 3
show python3 report.py
