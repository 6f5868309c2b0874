#!/bin/sh
# Runs tile-kernel's tests and benchmarks on this machine's GPU. See `run.sh --help`.
set -e
kit=$(dirname "$0")
# The binaries are unpacked for this run alone, so that a rehearsed kit is still small.
trap 'rm -rf "$kit/bin"' EXIT
tar -xzf "$kit/bin.tar.gz" --no-same-owner -C "$kit"
"$kit/bin/tile-bench" run-kit --kit "$kit" "$@"
