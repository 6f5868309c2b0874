#!/bin/sh
# Runs tile-kernel's tests and benchmarks on this machine's GPU. See `run.sh --help`.
kit=$(dirname "$0")
exec "$kit/bin/tile-bench" run-kit --kit "$kit" "$@"
