# Sourced by .ci/run: installs what is missing, and puts it on PATH.

tools=${XDG_CACHE_HOME:-$HOME/.cache}/requeue-ci
oldest_rust=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
tests_rust=$(sed -n 's/^The tests need Rust \([0-9.]*\) or later.*/\1/p' README.md)
: "${tests_rust:?README.md does not say which Rust the tests need}"
other_systems=(x86_64-pc-windows-msvc aarch64-apple-darwin)
semver_checks=0.51.0
mkdir -p "$tools"
export PATH=$tools/kubernetes/bin:$tools/prometheus/usr/bin:$PATH

# from_conda FOLDER PROGRAM PACKAGE...
from_conda() {
    [ -x "$tools/$1/bin/$2" ] || micromamba create -y -q -p "$tools/$1" -c conda-forge "${@:3}"
}

# cargo_of FOLDER ARGUMENT...
cargo_of() {
    PATH=$tools/$1/bin:$PATH CARGO_TARGET_DIR=target/$1 cargo "${@:2}"
}
oldest_cargo() { cargo_of "rust-$oldest_rust" "$@"; }
cross_cargo() { cargo_of "cross-$tests_rust" "$@"; }

cargo fmt --version || rustup component add rustfmt
cargo clippy --version || rustup component add clippy

if ! { command -v cc && command -v openssl && command -v python3 && pkg-config --exists openssl; }; then
    apt-get update -qq
    apt-get install -y -qq build-essential libssl-dev openssl pkg-config python3
fi

if ! { [ -x "$(pg_config --bindir)/initdb" ] && id postgres; }; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq postgresql
fi

# Unpacked and not installed, since installing it would start a Prometheus server.
if [ ! -x "$tools/prometheus/usr/bin/promtool" ]; then
    apt-get update -qq
    (cd "$tools" && apt-get download prometheus && dpkg -x prometheus_*.deb prometheus && rm prometheus_*.deb)
fi

from_conda kubernetes kube-apiserver kubernetes-server=1.34 kubernetes-client=1.34 etcd
from_conda "rust-$oldest_rust" cargo "rust=$oldest_rust"
from_conda "cross-$tests_rust" cargo "rust=$tests_rust" "${other_systems[@]/#/rust-std-}"

# Does nothing if this version is installed.
cargo install --locked "cargo-semver-checks@$semver_checks"
