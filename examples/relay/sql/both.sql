-- The start of each setup. Its files go to the server as one message, and so are one transaction,
-- which ends even if the relay freezes.

-- Relays that start together take turns here. The number is "relay" in ASCII.
select pg_advisory_xact_lock(x'72656c6179'::bigint);
-- Opening a table makes this session notice what the relay before it has just created.
select from pg_namespace limit 0;

create schema if not exists document_relay;

-- From 0 to 15, also for a negative id. The prime spreads out ids whose low bits are all the same.
create or replace function document_relay.shard_of(id bigint) returns integer
language sql immutable as 'select ((id % 1021) & 15)::integer';

-- One row, which says what pair this database is in. It is logged, so it survives a crash.
create table if not exists document_relay.pair (
    name text not null,
    side text not null check (side in ('source', 'target')),
    -- A dump carries the row to other databases and tables, where these two no longer match.
    database text not null,
    documents oid not null,
    is_only boolean primary key default true check (is_only)
);
