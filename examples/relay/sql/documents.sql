-- Creates the target's table if it is missing, but never in the relays' schema, which users may drop. That
-- schema is first in the default search_path of a role with the same name.
do $$
declare
    home name := (array_remove(current_schemas(false), 'document_relay'))[1];
begin
    if to_regclass('documents') is not null then
        return;
    end if;
    if home is null then
        raise invalid_schema_name using message =
            'the table documents is missing, and the search_path has no schema for it but the relays'' own';
    end if;
    execute format('create table %I.documents (id bigint primary key, body text)', home);
end $$;
