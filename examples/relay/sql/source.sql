-- What the relays need in the source.
--
-- These tables are unlogged, so a crash or a failover empties them. That ends every lease, and each
-- new lease starts with a catch-up, which repairs whatever the server lost.

-- The ids of changed rows. A null id stands for a TRUNCATE. Writers only append, so they never wait
-- for a relay or for each other.
create unlogged table if not exists document_relay.changes (
    shard integer not null,
    id bigint,
    transaction bigint not null default pg_current_xact_id()::text::bigint
);

create unlogged table if not exists document_relay.relays (
    name text primary key,
    target text not null,
    joined timestamptz not null,
    expires timestamptz not null
);

-- Leases that have lost their tie to the relays would never end, so they are made anew.
do $$
begin
    if not exists (
        select from pg_constraint where conrelid = to_regclass('document_relay.leases') and contype = 'f'
    ) then
        drop table if exists document_relay.leases;
    end if;
end $$;

create unlogged table if not exists document_relay.leases (
    shard integer primary key,
    holder text not null references document_relay.relays on delete cascade,
    id text not null default gen_random_uuid()
);

-- It runs with its owner's rights, so that those who write documents need no new ones.
create or replace function document_relay.record_change() returns trigger
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    if tg_op = 'TRUNCATE' then
        insert into document_relay.changes select generate_series(0, 15), null;
        return null;
    end if;
    if new.id is not null then
        insert into document_relay.changes values (document_relay.shard_of(new.id), new.id);
    end if;
    -- A delete, or an update of the id.
    if old.id is not null and old.id is distinct from new.id then
        insert into document_relay.changes values (document_relay.shard_of(old.id), old.id);
    end if;
    return null;
end $$;

-- Renews the leases in `wanted`, ends the relay's other ones, and gives back or takes shards until
-- it has its share. Returns false if the relay must wait, because older ones have another target.
create or replace function document_relay.renew(me text, my_target text, seconds integer, wanted text[])
returns boolean language plpgsql as $$
declare
    is_welcome boolean;
    share integer := 0;
begin
    perform pg_advisory_xact_lock(x'72656c6179'::bigint);
    delete from document_relay.relays where expires < clock_timestamp();
    insert into document_relay.relays
        values (me, my_target, clock_timestamp(), clock_timestamp() + seconds * interval '1 second')
        on conflict (name) do update set target = excluded.target, expires = excluded.expires;

    -- A copy of the target's files is as paired as the target. If relays with one each shared the
    -- shards, each would get only a part.
    select target = my_target into is_welcome from document_relay.relays order by joined, name limit 1;
    if is_welcome then
        -- The oldest relays get the shards that are left over.
        select 16 / relays + (place <= 16 % relays)::integer into share
        from (
            select name, count(*) over () as relays, row_number() over (order by joined, name) as place
            from document_relay.relays where target = my_target
        ) as places
        where name = me;
    end if;

    delete from document_relay.leases where holder = me and id not in (
        select id from document_relay.leases where holder = me and id = any(wanted)
        order by shard limit share
    );
    insert into document_relay.leases (shard, holder)
        select free, me from generate_series(0, 15) as free
        where free not in (select shard from document_relay.leases)
        limit share - (select count(*) from document_relay.leases where holder = me);
    return is_welcome;
end $$;

create or replace function document_relay.is_recording() returns boolean language sql as $$
    select count(*) = 2 from pg_trigger
    where tgrelid = to_regclass('documents') and tgenabled = 'A'
        and tgname in ('document_relay_rows', 'document_relay_truncate')
$$;

do $$
begin
    if not document_relay.is_recording() then
        -- This waits for open transactions that have written documents, so a catch-up sees their rows.
        perform document_relay.lock_politely('documents', 'share row exclusive');
        create or replace trigger document_relay_rows after insert or update or delete on documents
            for each row execute function document_relay.record_change();
        create or replace trigger document_relay_truncate after truncate on documents
            execute function document_relay.record_change();
        -- "Always" includes the changes that logical replication makes.
        alter table documents
            enable always trigger document_relay_rows, enable always trigger document_relay_truncate;
        -- Changes were not recorded until now, so every shard needs a catch-up.
        delete from document_relay.leases;
    end if;

    if to_regclass('document_relay.changes_shard') is null then
        perform document_relay.lock_politely('document_relay.changes', 'access exclusive');
        -- Writers must not wait while a backlog is indexed. A catch-up of every shard replaces it.
        truncate document_relay.changes;
        delete from document_relay.leases;
        create index changes_shard on document_relay.changes (shard, transaction);
    end if;
end $$;
