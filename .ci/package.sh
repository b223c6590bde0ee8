#!/usr/bin/env bash
# Packages the crate, then builds and runs a program outside the checkout: once against that
# package, and once against the checkout's last commit as a git dependency.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export CARGO_TARGET_DIR=$scratch/target

cd "$checkout"
cargo package -p requeue --locked --color never 2>&1 | tee "$scratch/log"
# Cargo remarks on each test, example and benchmark that is left out. Nothing else may be warned of.
if grep '^warning' "$scratch/log" | grep -v 'is not included in the published package'; then
    exit 1
fi
mkdir "$scratch/package"
tar -xzf "$CARGO_TARGET_DIR"/package/requeue-*.crate -C "$scratch/package" --strip-components 1

for source in "path = \"$scratch/package\"" "git = \"file://$checkout\", rev = \"$(git rev-parse HEAD)\""; do
    program=$(mktemp -d -p "$scratch")
    mkdir "$program/src"
    cp "$checkout/.ci/consumer.rs" "$program/src/main.rs"
    cat >"$program/Cargo.toml" <<TOML
[package]
name = "consumer"
edition = "2021"

[dependencies]
requeue = { $source }
TOML
    (cd "$program" && cargo run)
done
