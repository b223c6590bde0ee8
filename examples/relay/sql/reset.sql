-- Runs in a source that gets a new pair, before source.sql. It drops the changes and the leases of an
-- earlier pair, or of an earlier version. The new pair's first catch-up replaces them.
do $$
begin
    -- In the order in which writers take them.
    perform document_relay.lock_politely('documents', 'share row exclusive');
    if to_regclass('document_relay.changes') is not null then
        perform document_relay.lock_politely('document_relay.changes', 'access exclusive');
    end if;
end $$;
drop table if exists document_relay.changes, document_relay.leases, document_relay.relays;
