-- What a pipeline has written outside this schema, and so what a replay would write again.
CREATE TABLE windrow.outputs (
    pipeline text,
    kind text CHECK (kind IN ('table', 'topic', 'hook')),
    name text,
    added_columns text, -- of a table: those that add up
    PRIMARY KEY (pipeline, kind, name)
);

CREATE FUNCTION windrow.note_output(pipeline_name text, output_kind text, output_name text, adding text[])
RETURNS void LANGUAGE sql AS $$
    INSERT INTO windrow.outputs
    VALUES (pipeline_name, output_kind, output_name, nullif(array_to_string(adding, ', '), ''))
    ON CONFLICT (pipeline, kind, name) DO UPDATE SET added_columns = excluded.added_columns
$$;

-- Changes whenever a process starts the pipeline, claims a partition, flushes, or moves an idle watermark.
CREATE FUNCTION windrow.activity(pipeline_name text) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT encode(sha256(convert_to(coalesce(string_agg(sign, ' ' ORDER BY sign), ''), 'UTF8')), 'hex')
    FROM (SELECT xmin::text FROM windrow.window_sizes WHERE pipeline = pipeline_name
          UNION ALL
          SELECT xmin::text FROM windrow.checkpoints WHERE pipeline = pipeline_name) AS signs (sign)
$$;

-- Holds off the pipeline's starts, upkeep, claims and flushes until the transaction ends.
CREATE FUNCTION windrow.hold_pipeline(pipeline_name text) RETURNS void LANGUAGE plpgsql SET lock_timeout = '10s' AS $$
BEGIN
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        RAISE 'this must see what commits while it waits, so it needs the isolation level READ COMMITTED';
    END IF;
    PERFORM pg_advisory_xact_lock(hashtext('windrow.register_pipeline'), hashtext(pipeline_name));
    PERFORM pg_advisory_xact_lock(hashtext('windrow.maintain'), hashtext(pipeline_name));
    PERFORM FROM windrow.window_sizes WHERE pipeline = pipeline_name FOR UPDATE;
    PERFORM FROM windrow.checkpoints WHERE pipeline = pipeline_name FOR UPDATE;
END $$;

-- A table that another pipeline writes too keeps its tombstones.
CREATE FUNCTION windrow.own_tables(pipeline_name text) RETURNS SETOF regclass LANGUAGE sql STABLE AS $$
    SELECT oid::regclass FROM pg_class
    WHERE format('%s.%I', relnamespace::regnamespace, relname) IN (
        SELECT name FROM windrow.outputs WHERE kind = 'table' GROUP BY name HAVING bool_and(pipeline = pipeline_name))
$$;

-- Other pipelines' flushes queue behind the wait for this lock, so it is taken in short tries.
CREATE FUNCTION windrow.lock_window_rows() RETURNS void LANGUAGE plpgsql SET lock_timeout = '100ms' AS $$
BEGIN
    FOR try IN 1..60 LOOP
        BEGIN
            LOCK TABLE ONLY windrow.window_rows IN ACCESS EXCLUSIVE MODE;
            RETURN;
        EXCEPTION WHEN lock_not_available THEN
            PERFORM pg_sleep(0.3);
        END;
    END LOOP;
    RAISE lock_not_available USING MESSAGE = 'a long query or transaction is using windrow.window_rows',
        HINT = 'Try again when it has ended.';
END $$;

-- All or nothing; false if there was activity since `seen`. It runs as the schema's owner, to drop shelves.
CREATE FUNCTION windrow.drop_pipeline(pipeline_name text, seen text) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    each text;
    shelf_tables text;
BEGIN
    PERFORM windrow.hold_pipeline(pipeline_name);
    IF windrow.activity(pipeline_name) IS DISTINCT FROM seen THEN
        RETURN false;
    END IF;
    DELETE FROM windrow.tombstones WHERE relation IN (SELECT windrow.own_tables(pipeline_name));
    DELETE FROM windrow.window_rows_0
    WHERE window_id IN (SELECT id FROM windrow.windows WHERE pipeline = pipeline_name AND shelf = 0);
    SELECT string_agg('windrow.window_rows_' || id, ', ') INTO shelf_tables
    FROM windrow.shelves WHERE pipeline = pipeline_name;
    FOREACH each IN ARRAY '{window_sizes, topics, checkpoints, gaps, shelves, windows, series, uncompacted,
                            dead_letters, budgets, outbox_leases, outbox, outputs}'::text[] LOOP
        EXECUTE format('DELETE FROM windrow.%I WHERE pipeline = $1', each) USING pipeline_name;
    END LOOP;
    IF shelf_tables IS NOT NULL THEN
        PERFORM windrow.lock_window_rows();
        SET LOCAL lock_timeout = '5s'; -- long enough for a vacuum to give way
        EXECUTE 'DROP TABLE ' || shelf_tables;
    END IF;
    RETURN true;
END $$;

REVOKE EXECUTE ON FUNCTION windrow.drop_pipeline FROM PUBLIC;

CREATE FUNCTION windrow.unused_series(pipeline_name text) RETURNS SETOF uuid LANGUAGE sql STABLE AS $$
    SELECT id FROM windrow.series WHERE pipeline = pipeline_name
    EXCEPT
    SELECT series_id FROM windrow.window_rows
    WHERE window_id IN (SELECT id FROM windrow.windows WHERE pipeline = pipeline_name)
$$;

-- A writer remembers which series are stored for as long as its claim lasts, so this voids the claims.
CREATE FUNCTION windrow.prune_series(pipeline_name text) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    pruned bigint;
BEGIN
    PERFORM windrow.hold_pipeline(pipeline_name);
    UPDATE windrow.checkpoints SET owner = NULL WHERE pipeline = pipeline_name;
    DELETE FROM windrow.series WHERE id IN (SELECT windrow.unused_series(pipeline_name));
    GET DIAGNOSTICS pruned = ROW_COUNT;
    RETURN pruned;
END $$;
