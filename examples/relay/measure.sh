#!/usr/bin/env bash
# Prints the rows a second at which one relay copies ROWS rows into an empty table, and at which
# the next relay's catch-up then checks them.
#
#     bash examples/relay/measure.sh postgres://USER@HOST:PORT ROWS BATCH...
#
# It creates the databases relay_measure_from and relay_measure_to on that server, and drops them.
set -euo pipefail
cd "$(dirname "$0")/../.."
: "${3:?give the URL of a server with no database, a number of rows, and sizes of batches}"
server=${1%/}
rows=$2
shift 2
from=$server/relay_measure_from
to=$server/relay_measure_to

sql() { psql -XAtq -v ON_ERROR_STOP=1 "$1" -c "$2"; }

# Runs in a subshell, which cleans up only what it has made.
measure() (
    sql "$server/postgres" "create database relay_measure_from"
    undo='sql "$server/postgres" "drop database relay_measure_from (force)"'
    trap 'eval "$undo"' EXIT
    sql "$server/postgres" "create database relay_measure_to"
    undo+='; sql "$server/postgres" "drop database relay_measure_to (force)"'
    sql "$from" "create table documents (id bigint primary key, body text);
        insert into documents select n, repeat(md5(n::text), 4) from generate_series(1, $rows) n;
        analyze documents"
    sql "$to" "create table documents (id bigint primary key, body text)"

    time_relay "$1" copied 0
    # A catch-up goes by id, so it has checked every row when the last ones are back in each shard.
    sql "$to" "delete from documents where id > $rows - 100"
    sql "$to" "vacuum analyze documents"
    time_relay "$1" checked $((rows - 100))
)

# time_relay BATCH WORD ID: runs a relay until the target has all rows above ID.
time_relay() (
    began=$(sql "$to" "select clock_timestamp()")
    "${CARGO_TARGET_DIR:-target}/release/examples/relay" --from "$from" --to "$to" --batch "$1" &
    trap "kill $! && wait $! || true" EXIT
    # Counting takes the server's time, so it pauses for a twentieth of the time so far.
    sql "$to" "set statement_timeout = '10min'; do \$\$ begin
        while (select count(*) from documents where id > $3) < $rows - $3 loop
            perform pg_sleep_for((clock_timestamp() - '$began') / 20);
        end loop;
    end \$\$;
    select 'batches of $1: ' || round($rows / extract(epoch from clock_timestamp() - '$began'))
        || ' rows $2 a second'"
)

cargo build --quiet --release --example relay
export RUST_LOG=warn
for batch in "$@"; do
    measure "$batch"
done
