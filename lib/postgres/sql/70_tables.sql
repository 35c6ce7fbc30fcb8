-- Keyed rows. A stamp is 8 bytes of event time in nanoseconds, then 8 of rank, so that stamps compare as uuids.
CREATE FUNCTION windrow.stamp_time(stamp uuid) RETURNS timestamptz LANGUAGE sql STABLE PARALLEL SAFE
RETURN timestamptz 'epoch'
     + ('x' || left(replace(stamp::text, '-', ''), 16))::bit(64)::bigint / 1000 * interval '1 microsecond';

CREATE TABLE windrow.tombstones (
    relation regclass,
    key bytea,
    stamp uuid NOT NULL,
    expires_at timestamptz NOT NULL,
    PRIMARY KEY (relation, key)
);
CREATE INDEX ON windrow.tombstones (relation, expires_at);

-- Values travel in one array for each type, which a statement takes as its parameter number `pool`.
CREATE TYPE windrow.declared_column AS (name text, type text, merge text, pool bigint);

-- What the catalog says of a column, a domain's base type included. Only an enum has `labels`.
CREATE FUNCTION windrow.table_columns(relation regclass)
RETURNS TABLE (name text, place smallint, type regtype, modifier integer, is_required boolean, has_default boolean,
               is_generated boolean, is_domain boolean, labels text[]) LANGUAGE sql STABLE AS $$
    SELECT attname, attnum, base, greatest(atttypmod, typtypmod),
           attnotnull OR typnotnull, atthasdef OR attidentity <> '' OR typdefault IS NOT NULL,
           attgenerated <> '' OR attidentity = 'a', typtype = 'd',
           (SELECT array_agg(enumlabel::text) FROM pg_enum WHERE enumtypid = base)
    FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid, coalesce(nullif(typbasetype, 0), atttypid) AS base
    WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped
$$;

-- For a dead letter, which must hold even a value that jsonb refuses.
CREATE FUNCTION windrow.json_or_string(given text) RETURNS jsonb LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN given::jsonb;
EXCEPTION WHEN data_exception OR program_limit_exceeded THEN
    RETURN to_jsonb(given);
END $$;

-- Rows $10 to $11 of a step, whose columns start in their pools after the places in $9. They come in the
-- table's own types, or else as a dead letter shows them.
CREATE FUNCTION windrow.rows_source(relation regclass, columns windrow.declared_column[], for_letters boolean)
RETURNS text LANGUAGE sql STABLE AS $$
    SELECT 'SELECT ' || string_agg(format(CASE
        WHEN for_letters THEN CASE d.type WHEN 'jsonb' THEN 'windrow.json_or_string(%s)' ELSE '%s' END
        WHEN c.type IN ('timestamp'::regtype, 'date'::regtype) THEN 'timezone(''UTC'', %s)::%s'
        WHEN c.type IN ('jsonb'::regtype, 'numeric'::regtype) OR c.labels IS NOT NULL THEN '%s::%s'
        ELSE '%s' END,
        format('unnest($%s[$9[%2$s] + $10 : $9[%2$s] + $11])', pool, ordinality),
        (pg_identify_object('pg_type'::regclass, c.type, 0)).identity) || format(' AS %I', name), ', ' ORDER BY ordinality)
    FROM unnest(columns) WITH ORDINALITY AS d LEFT JOIN windrow.table_columns(relation) c USING (name)
$$;

CREATE FUNCTION windrow.check_table(relation regclass, columns windrow.declared_column[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    fault text;
BEGIN
    SELECT CASE
        WHEN c.name IS NULL THEN format('lacks a column: ALTER TABLE %s ADD %I %s', relation, d.name, d.type)
        WHEN d.name IS NULL THEN
            CASE WHEN c.is_required AND NOT c.has_default THEN
                format('has a column %I that is NOT NULL, has no default, and is not declared', c.name) END
        WHEN c.is_generated THEN format('generates its column %I', c.name)
        WHEN c.type <> d.type::regtype AND (d.type, c.type::text) NOT IN (
            ('bigint', 'smallint'), ('bigint', 'integer'), ('bigint', 'numeric'), ('float8', 'real'),
            ('float8', 'numeric'), ('text', 'character varying'), ('timestamptz', 'timestamp without time zone'),
            ('timestamptz', 'date'))
          AND NOT (c.labels IS NOT NULL AND d.type = 'text' AND d.merge NOT IN ('min', 'max'))
          OR (d.type, d.merge) = ('timestamptz', 'key') AND c.modifier NOT IN (-1, 6) THEN
            format('has the column %I as %s, which does not suit the declared %s (%s)', c.name,
                   format_type(c.type, c.modifier), d.type, d.merge)
        END AS found INTO fault
    FROM unnest(columns) d FULL JOIN windrow.table_columns(relation) c USING (name) ORDER BY found LIMIT 1;

    IF fault IS NULL AND NOT EXISTS (
        SELECT FROM pg_index, LATERAL (SELECT array_agg(c.place) FROM unnest(columns) d
                                       JOIN windrow.table_columns(relation) c USING (name)
                                       WHERE d.merge = 'key') AS declared (places)
        WHERE indrelid = relation AND indisunique AND indimmediate AND indisvalid AND indpred IS NULL
          AND indnkeyatts = cardinality(places) AND (indkey::smallint[])[0:indnkeyatts - 1] @> places) THEN
        fault := 'needs a primary key or a unique index on exactly the declared key';
    ELSIF NOT (SELECT bool_and(has_table_privilege(relation, privilege))
               FROM unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) AS privilege) THEN
        fault := format('needs: GRANT SELECT, INSERT, UPDATE, DELETE ON %s TO %I', relation, current_user);
    END IF;
    IF fault IS NOT NULL THEN
        RAISE 'the table % %', relation, fault USING ERRCODE = 'invalid_table_definition';
    END IF;
END $$;

-- Whether the table, or a partition of it, does more to a row than store it under its key.
CREATE FUNCTION windrow.has_rules(relation regclass) RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT EXISTS (SELECT FROM windrow.table_columns(relation) WHERE is_domain)
        OR bool_or(relchecks > 0 OR relhastriggers
                   OR (SELECT count(*) > 1 FROM pg_index WHERE indrelid = c.oid AND (indisunique OR indisexclusion)))
    FROM pg_class c WHERE c.oid = relation OR c.oid IN (SELECT relid FROM pg_partition_tree(relation))
$$;

CREATE FUNCTION windrow.same_key(columns windrow.declared_column[]) RETURNS text LANGUAGE sql IMMUTABLE
RETURN (SELECT string_agg(format('t.%1$I = excluded.%1$I', name), ' AND ') FROM unnest(columns) WHERE merge = 'key');

-- `given` is the rows. A stored row without a stamp counts as older than any update.
CREATE FUNCTION windrow.upsert_sql(quoted text, columns windrow.declared_column[], source text) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    wins_latest CONSTANT text := '(t.wr_latest >= excluded.wr_latest) IS NOT TRUE';
    wins_first CONSTANT text := 'excluded.wr_first < t.wr_first';
    d record;
    action text;
BEGIN
    SELECT string_agg(format('%I', name), ', ') AS names,
           string_agg(format('%I', name), ', ') FILTER (WHERE merge = 'key') AS keys,
           string_agg(format('t.%I', name), ', ') FILTER (WHERE merge = 'key') AS stored_keys,
           string_agg(format('%1$I = ' || CASE
               WHEN merge = 'add' THEN 'coalesce(t.%1$I + excluded.%1$I, t.%1$I, excluded.%1$I)'
               WHEN merge IN ('min', 'max') THEN '%2$s(t.%1$I%3$s, excluded.%1$I)'
               ELSE 'CASE WHEN %4$s THEN excluded.%1$I ELSE t.%1$I END' END,
               name, CASE merge WHEN 'min' THEN 'least' ELSE 'greatest' END,
               CASE type WHEN 'text' THEN ' COLLATE "C"' END,
               CASE merge WHEN 'first' THEN wins_first ELSE wins_latest END), ', ')
               FILTER (WHERE merge <> 'key') AS merges,
           bool_or(merge IN ('add', 'min', 'max')) AS combines,
           bool_or(merge = 'first') AS has_first, bool_or(merge = 'latest') AS has_latest
    INTO d FROM unnest(columns);

    IF d.has_latest THEN
        source := format('SELECT * FROM (%1$s) AS given '
                         'WHERE NOT EXISTS (SELECT FROM windrow.tombstones WHERE relation = %2$L::regclass) '
                         'OR (given.wr_latest < (SELECT d.stamp FROM windrow.tombstones d '
                         'WHERE d.relation = %2$L::regclass AND d.key = given.wr_key)) IS NOT TRUE', source, quoted);
    END IF;
    action := CASE WHEN d.merges IS NULL THEN 'NOTHING' WHEN d.combines THEN 'UPDATE SET ' || d.merges
                   ELSE format('UPDATE SET %s WHERE %s', d.merges,
                               concat_ws(' OR ', CASE WHEN d.has_latest THEN wins_latest END,
                                         CASE WHEN d.has_first THEN wins_first END)) END;
    IF NOT (d.combines AND windrow.has_rules(quoted::regclass)) THEN
        RETURN format('INSERT INTO %1$s AS t (%2$s) SELECT %2$s FROM (%3$s) AS given ON CONFLICT (%4$s) DO %5$s',
                      quoted, d.names, source, d.keys, action);
    END IF;
    -- ON CONFLICT judges the proposed row too, so CHECK (stock >= 0) would refuse every subtraction.
    RETURN format('WITH given AS (%3$s), updated AS (UPDATE %1$s AS t SET %6$s FROM given AS excluded WHERE %7$s '
                  'RETURNING %8$s) INSERT INTO %1$s AS t (%2$s) SELECT %2$s FROM given AS excluded '
                  'WHERE NOT EXISTS (SELECT FROM updated AS t WHERE %7$s) ON CONFLICT (%4$s) DO %5$s',
                  quoted, d.names, source, d.keys, action, d.merges, windrow.same_key(columns), d.stored_keys);
END $$;

CREATE FUNCTION windrow.delete_sql(quoted text, columns windrow.declared_column[], source text, tombstone_ms bigint)
RETURNS text LANGUAGE sql IMMUTABLE
RETURN format(CASE WHEN EXISTS (SELECT FROM unnest(columns) WHERE merge = 'latest') THEN
    'WITH given AS (%2$s), buried AS (INSERT INTO windrow.tombstones AS d '
    'SELECT %1$L::regclass, wr_key, wr_latest, now() + %4$s * interval ''1 millisecond'' FROM given '
    'ON CONFLICT (relation, key) DO UPDATE '
    'SET stamp = greatest(d.stamp, excluded.stamp), expires_at = excluded.expires_at) '
    'DELETE FROM %1$s AS t USING given AS excluded WHERE %3$s AND (t.wr_latest > excluded.wr_latest) IS NOT TRUE'
    ELSE 'DELETE FROM %1$s AS t USING (%2$s) AS excluded WHERE %3$s' END,
    quoted, source, windrow.same_key(columns), tombstone_ms);

-- Creates or checks a table, and gives the statements that write it. `stored` is its declared columns with the
-- stamps that it keeps; `upserted` and `deleted` are those that a flush sends.
CREATE FUNCTION windrow.declare_table(schema_name text, table_name text, stored windrow.declared_column[],
                                      upserted windrow.declared_column[], deleted windrow.declared_column[],
                                      tombstone_ms bigint, OUT quoted text, OUT upsert_source text, OUT upsert_sql text,
                                      OUT delete_source text, OUT delete_sql text, OUT takes_turns boolean)
LANGUAGE plpgsql AS $$
DECLARE
    keys text[] := ARRAY(SELECT name FROM unnest(stored) WHERE merge = 'key');
BEGIN
    quoted := concat_ws('.', quote_ident(nullif(schema_name, '')), quote_ident(table_name));
    IF to_regclass(quoted) IS NULL THEN
        IF schema_name <> '' AND to_regnamespace(quote_ident(schema_name)) IS NULL THEN
            EXECUTE format('CREATE SCHEMA %I', schema_name);
        END IF;
        -- The free space lets an update stay on its page, and leave the index alone.
        EXECUTE format('CREATE TABLE %s (%s, PRIMARY KEY (%s)) WITH (fillfactor = 80)', quoted,
                       (SELECT string_agg(format('%I %s%s', name, type, CASE (type, merge)
                                                 WHEN ('text'::text, 'key'::text) THEN ' COLLATE "C"' END), ', ')
                        FROM unnest(stored)),
                       (SELECT string_agg(quote_ident(name), ', ') FROM unnest(keys) AS name));
    END IF;
    SELECT format('%s.%I', relnamespace::regnamespace, relname) INTO quoted FROM pg_class WHERE oid = quoted::regclass;
    PERFORM windrow.check_table(quoted::regclass, stored);
    upsert_source := windrow.rows_source(quoted::regclass, upserted, true);
    delete_source := windrow.rows_source(quoted::regclass, deleted, true);
    upsert_sql := windrow.upsert_sql(quoted, stored, windrow.rows_source(quoted::regclass, upserted, false));
    delete_sql := windrow.delete_sql(quoted, stored, windrow.rows_source(quoted::regclass, deleted, false), tombstone_ms);
    -- Writers agree on the order of rows only if all of them take the key's columns in the table's own order.
    takes_turns := windrow.has_rules(quoted::regclass) OR keys <> ARRAY(
        SELECT name FROM windrow.table_columns(quoted::regclass) WHERE name = ANY (keys) ORDER BY place);
END $$;
