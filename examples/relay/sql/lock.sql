-- Takes a lock that keeps writers out of a table. They queue behind a session that waits for such a
-- lock, so this first waits for one that they do not mind. That one is refused only by a vacuum or
-- the like, and the server cancels an autovacuum once it has been waited for for deadlock_timeout.
create or replace function document_relay.lock_politely(name regclass, mode text) returns void
language plpgsql set lock_timeout = '1s' as $$
begin
    perform set_config('lock_timeout', (setting::bigint + 1000)::text, true)
        from pg_settings as settings where settings.name = 'deadlock_timeout';
    execute format('lock table %s in share update exclusive mode', name);
    set local lock_timeout = '1s';
    execute format('lock table %s in %s mode', name, mode);
exception when lock_not_available then
    raise lock_not_available using message = format(
        'a vacuum or an open transaction holds %s, which must be locked for the setup', name);
end $$;
