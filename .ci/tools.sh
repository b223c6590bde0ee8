# Sourced by .ci/run: installs what is missing, and puts it on PATH.

tools=${XDG_CACHE_HOME:-$HOME/.cache}/requeue-ci
oldest_rust=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
semver_checks=0.51.0
mkdir -p "$tools"
export PATH=$tools/kubernetes/bin:$tools/prometheus/usr/bin:$PATH

# from_conda FOLDER PROGRAM PACKAGE...
from_conda() {
    [ -x "$tools/$1/bin/$2" ] || micromamba create -y -q -p "$tools/$1" -c conda-forge "${@:3}"
}

oldest_cargo() {
    PATH=$tools/rust-$oldest_rust/bin:$PATH cargo "$@" --target-dir target/oldest-rust
}

cargo fmt --version || rustup component add rustfmt
cargo clippy --version || rustup component add clippy

if ! { command -v cc && command -v openssl && command -v python3; }; then
    apt-get update -qq
    apt-get install -y -qq build-essential openssl python3
fi

# Unpacked and not installed, since installing it would start a Prometheus server.
if [ ! -x "$tools/prometheus/usr/bin/promtool" ]; then
    apt-get update -qq
    (cd "$tools" && apt-get download prometheus && dpkg -x prometheus_*.deb prometheus && rm prometheus_*.deb)
fi

from_conda kubernetes kube-apiserver kubernetes-server=1.34 kubernetes-client=1.34 etcd
from_conda "rust-$oldest_rust" cargo "rust=$oldest_rust"

# Does nothing if this version is installed.
cargo install --locked "cargo-semver-checks@$semver_checks"
