-- What the relays need in the target.
--
-- These tables are unlogged, so a crash or a failover empties them. The target then gets a new
-- identity, and the relays catch up on whatever the server lost.

-- Only the relay that knows a shard's token may write the shard's rows.
create unlogged table if not exists document_relay.fences (
    shard integer primary key,
    token text not null default gen_random_uuid()
);

-- One row, by which relays know that they have the same target, however its URL is spelled.
create unlogged table if not exists document_relay.identity (id text not null);
insert into document_relay.identity
    select gen_random_uuid() where not exists (select from document_relay.identity);

-- A target that was made from a dump of the source has its triggers, whose changes nobody would take.
drop function if exists document_relay.record_change, document_relay.is_recording,
    document_relay.renew, document_relay.lock_politely cascade;
drop table if exists document_relay.changes, document_relay.leases, document_relay.relays;

-- An empty table takes the place of a paired one that was dropped.
update document_relay.pair set documents = 'documents'::regclass
where not exists (select from pg_class where oid = pair.documents) and not exists (select from documents);
