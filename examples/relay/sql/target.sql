-- What the relays need in the target.
--
-- The tables are unlogged, so a crash or a failover empties them. The target then gets a new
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
