-- Runs in the source while the target has rows. It fails if copying would delete them by mistake.
--
-- An empty table that has the relays' triggers was emptied by its user. Any other may be the wrong
-- table, or one that is about to be filled.
do $$
declare
    place text := format('in the database "%s"', current_database());
    others text;
begin
    if to_regclass('documents') is null then
        select string_agg(format('%s.documents', relnamespace::regnamespace), ', ') into others
        from pg_class where relname = 'documents' and relkind in ('r', 'p');
        raise undefined_table using message = format(
            'relation "documents" does not exist %s, but the target has rows; %s', place,
            coalesce(others || ' is outside this role''s search_path, or in a schema that it may not use',
                'check --from, and whether the table was renamed'));
    end if;
    if not exists (
        select from pg_trigger where tgrelid = to_regclass('documents') and tgname = 'document_relay_rows'
    ) and not exists (select from documents) then
        raise object_not_in_prerequisite_state using message = format(
            'the table documents %s is empty and new to the relays, but the target has rows; '
            'check --from and --to, or empty the target yourself', place);
    end if;
end $$;
