#!/usr/bin/env bash
# Builds the gateway and the benchmark in release, and runs a workload: scripts/bench.sh --help
set -euo pipefail
cd "$(dirname "$0")/.."
cargo build --release --locked -p toolgate -p toolgate-bench
exec "${CARGO_TARGET_DIR:-target}/release/toolgate-bench" "$@"
