-- Deletes up to $5 changes of the shard $1, made by the transactions from $3 on or in $4. Returns
-- their rows' ids, and the $3 and $4 for the changes that this statement cannot see yet.
--
-- One statement has one snapshot. If that still shows the lease $2, the changes that it shows are
-- older than the next lease, whose catch-up covers them. So a relay that has lost its lease cannot
-- take a change that the next holder needs.
with spans (low, high) as (
    select open, open from unnest($4) as open
    union all select $3, 9223372036854775807
), taken as (
    delete from document_relay.changes where ctid = any(array(
        select place from spans, lateral (
            select ctid as place from document_relay.changes
            where shard = $1 and transaction between low and high
            -- This order makes the planner use the index, whatever the statistics say.
            order by transaction limit $5 for update skip locked
        ) as found
        where exists (select from document_relay.leases where id = $2)
        limit $5
    ))
    returning id
)
select array(select id from taken),
    pg_snapshot_xmax(pg_current_snapshot())::text::bigint,
    array(select pg_snapshot_xip(pg_current_snapshot())::text::bigint)
