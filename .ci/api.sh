#!/usr/bin/env bash
# Holds the version, the changelog and the library's API against the last release.
# The rules are in docs/releasing.md.
set -euo pipefail
cd "$(dirname "$0")/.."

fail() {
    echo "$*" >&2
    exit 1
}

# Reads a Cargo.toml.
version_of() { sed -n '/^\[package\]/,/^\[/s/^version = "\(.*\)"/\1/p'; }

# Cargo takes two versions as compatible if they agree up to the first number that is not zero.
series_of() { sed -E 's/^((0\.)*[0-9]+).*/\1/' <<<"$1"; }

# has_upgrade_steps VERSION [PART]: whether the changelog has text under an "Upgrading" heading
# there.
has_upgrade_steps() {
    awk -v version="$1" -v part="${2-}" '
        { sub(/[ \t\r]+$/, "") }
        /^```/ { in_code = !in_code }
        !in_code && /^#+ / {
            if ($1 == "##") { in_version = $2 == version; this_part = "" }
            if ($1 == "###") this_part = substr($0, 5)
            if (length($1) <= depth) depth = 0
            if ($2 == "Upgrading") depth = length($1)
            next
        }
        NF && depth && in_version && (part == "" || part == this_part) { found = 1 }
        END { exit !found }
    ' CHANGELOG.md
}

baseline=$(cat .ci/api-baseline)
released=$(git show "$baseline:Cargo.toml" | version_of)
current=$(version_of <Cargo.toml)
[ -n "$released" ] && [ -n "$current" ] || fail "Cargo.toml has no version, here or at $baseline."

if [ "$current" != "$released" ]; then
    printf '%s\n' "$released" "$current" | sort --check=quiet --version-sort ||
        fail "The version $current is lower than the last release, $released."
    has_upgrade_steps "$current" ||
        fail "The version is new, so CHANGELOG.md needs text under \"#### Upgrading\" in \"## $current\"."
fi

# Left to itself, the tool would skip its checks once the version allows a break.
log=$(mktemp)
trap 'rm -f "$log"' EXIT
if cargo semver-checks -p requeue --all-features --release-type minor --baseline-rev "$baseline" 2>&1 |
    tee "$log"; then
    echo "No break of the API since $released was found."
    exit
fi
grep -q 'semver requires new major version' "$log" || fail "cargo semver-checks could not compare the APIs."

[ "$(series_of "$current")" != "$(series_of "$released")" ] ||
    fail "The API breaks, but Cargo takes $current as compatible with $released. Raise the version."
has_upgrade_steps "$current" Library ||
    fail "The API breaks, so CHANGELOG.md needs text under \"## $current\", \"### Library\", \"#### Upgrading\"."
echo "The API breaks. The version $current allows that, and has upgrade steps."
