-- What the store calls. Each call arrives together with its COMMIT, so no client holds these locks while
-- it thinks, or while it is frozen.

CREATE FUNCTION windrow.register_pipeline(pipeline_name text, topic_names text[], sizes_ms bigint[],
                                          retentions_ms bigint[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    -- A flush that a crash takes back is made again, but this and the schema before it are written only at a start.
    IF current_setting('synchronous_commit') = 'off' THEN
        SET LOCAL synchronous_commit = local;
    END IF;
    PERFORM pg_advisory_xact_lock(hashtext('windrow.register_pipeline'), hashtext(pipeline_name));
    DELETE FROM windrow.topics WHERE pipeline = pipeline_name AND topic <> ALL (topic_names);
    INSERT INTO windrow.topics SELECT pipeline_name, unnest(topic_names) ON CONFLICT DO NOTHING;
    UPDATE windrow.window_sizes SET in_use = false WHERE pipeline = pipeline_name;
    INSERT INTO windrow.window_sizes
    SELECT pipeline_name, size * interval '1 millisecond', nullif(kept, 0) * interval '1 millisecond', true
    FROM unnest(sizes_ms, retentions_ms) AS given (size, kept)
    ON CONFLICT (pipeline, window_size) DO UPDATE SET retention = excluded.retention, in_use = true;
END $$;

-- The lock timeout keeps a claim that its client gave up on from taking effect much later.
CREATE FUNCTION windrow.claim(pipeline_name text, topic_name text, partition_number bigint, claimant uuid,
                              topic_partitions bigint) RETURNS void LANGUAGE plpgsql SET lock_timeout = '5s' AS $$
BEGIN
    PERFORM FROM windrow.window_sizes WHERE pipeline = pipeline_name FOR KEY SHARE; -- waits for a drop
    IF NOT FOUND THEN
        RAISE 'the pipeline % was dropped after this process started; start it again to begin anew', pipeline_name;
    END IF;
    IF NOT EXISTS (SELECT FROM windrow.topics
                   WHERE (pipeline, topic) = (pipeline_name, topic_name) AND partitions >= topic_partitions) THEN
        INSERT INTO windrow.topics AS t VALUES (pipeline_name, topic_name, topic_partitions)
        ON CONFLICT (pipeline, topic) DO UPDATE SET partitions = greatest(t.partitions, excluded.partitions);
    END IF;
    INSERT INTO windrow.checkpoints (pipeline, topic, partition, owner, claimed_by)
    VALUES (pipeline_name, topic_name, partition_number, claimant, current_setting('application_name'))
    ON CONFLICT (pipeline, topic, partition) DO UPDATE SET owner = excluded.owner, claimed_by = excluded.claimed_by;
END $$;

-- Differs after a failover or a restart.
CREATE FUNCTION windrow.server_identity() RETURNS bigint LANGUAGE sql STABLE
RETURN (extract(epoch FROM pg_postmaster_start_time()) * 1000000)::bigint;

-- `tags` holds names and values by turns.
CREATE TYPE windrow.new_series AS (id uuid, kind text, key text, name text, tags text[], tags_repeat boolean);

CREATE FUNCTION windrow.repeated_tags(tags text[]) RETURNS jsonb LANGUAGE sql IMMUTABLE
RETURN (SELECT jsonb_object_agg(name, CASE jsonb_array_length(list) WHEN 1 THEN list -> 0 ELSE list END)
        FROM (SELECT tags[i] AS name, jsonb_agg(tags[i + 1] ORDER BY i) AS list
              FROM generate_series(1, cardinality(tags), 2) AS i GROUP BY 1) AS lists);

CREATE FUNCTION windrow.series_rows(pipeline text, given windrow.new_series[]) RETURNS SETOF windrow.series
LANGUAGE sql STABLE AS $$
    SELECT id, pipeline, kind, key, name,
           CASE WHEN tags_repeat THEN windrow.repeated_tags(tags) ELSE jsonb_object(tags) END
    FROM unnest(given)
$$;

-- Every writer gives its series in id order, so none can deadlock.
CREATE FUNCTION windrow.add_series(pipeline_name text, given windrow.new_series[]) RETURNS void
LANGUAGE plpgsql SET work_mem = '16MB' AS $$
BEGIN
    -- Series that are new to a writer are mostly new to the table, and ON CONFLICT costs half as much again.
    INSERT INTO windrow.series SELECT * FROM windrow.series_rows(pipeline_name, given);
EXCEPTION WHEN unique_violation THEN
    INSERT INTO windrow.series SELECT * FROM windrow.series_rows(pipeline_name, given) ON CONFLICT DO NOTHING;
END $$;

-- The ids of these windows, in the order given.
CREATE FUNCTION windrow.add_windows(pipeline_name text, starts_ms bigint[], sizes_ms bigint[])
RETURNS SETOF bigint LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO windrow.windows (shelf, pipeline, window_size, window_start)
    SELECT coalesce((SELECT s.id FROM windrow.shelves s
                     WHERE (s.pipeline, s.window_size) = (pipeline_name, size) AND start >= s.starts AND start < s.ends
                     ORDER BY s.ends - s.starts LIMIT 1 FOR KEY SHARE), 0),
           pipeline_name, size, start
    FROM (SELECT windrow.from_ms(unnest(starts_ms)), unnest(sizes_ms) * interval '1 millisecond') AS given (start, size)
    ORDER BY size, start
    ON CONFLICT DO NOTHING;

    RETURN QUERY
    SELECT (SELECT w.id FROM windrow.windows w
            WHERE (w.pipeline, w.window_start, w.window_size)
                = (pipeline_name, windrow.from_ms(start_ms), size_ms * interval '1 millisecond'))
    FROM unnest(starts_ms, sizes_ms) WITH ORDINALITY AS given (start_ms, size_ms, place) ORDER BY place;
END $$;

-- It refuses by raising, since only that stops a COMMIT sent behind it.
CREATE FUNCTION windrow.check_claim(owner uuid, sequence bigint, claimant uuid, new_sequence bigint) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF owner = claimant AND sequence = new_sequence THEN
        RAISE 'an earlier try stored this batch' USING ERRCODE = 'WR001';
    ELSIF owner IS DISTINCT FROM claimant OR sequence <> new_sequence - 1 THEN
        RAISE 'the claim on this partition is void' USING ERRCODE = 'WR002';
    END IF;
END $$;

-- The last step of a flush.
CREATE FUNCTION windrow.advance(pipeline_name text, topic_name text, partition_number bigint, claimant uuid,
                                new_sequence bigint, new_next_offset bigint, new_last_offset bigint,
                                new_fingerprint bigint, watermark_ms bigint, new_snapshot bytea,
                                window_ids bigint[], first_server bigint) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    stored record;
    windows_found bigint;
BEGIN
    SELECT owner, sequence INTO stored FROM windrow.checkpoints
    WHERE (pipeline, topic, partition) = (pipeline_name, topic_name, partition_number) FOR UPDATE;
    PERFORM windrow.check_claim(stored.owner, stored.sequence, claimant, new_sequence);
    IF first_server NOT IN (0, windrow.server_identity()) THEN
        -- This one may lack the series and windows that the rows refer to.
        RAISE 'the server changed during a flush' USING ERRCODE = 'serialization_failure';
    END IF;

    -- The lock keeps retention from taking a window from under its new rows.
    INSERT INTO windrow.uncompacted
    SELECT pipeline_name, id, greatest(clock_timestamp(), window_start + window_size)
    FROM windrow.windows WHERE id = ANY (window_ids) FOR KEY SHARE;
    GET DIAGNOSTICS windows_found = ROW_COUNT;
    IF windows_found <> (SELECT count(DISTINCT id) FROM unnest(window_ids) AS id) THEN
        RAISE 'a window expired while it was being written' USING ERRCODE = 'serialization_failure';
    END IF;

    UPDATE windrow.checkpoints
    SET sequence = new_sequence, next_offset = new_next_offset, last_offset = new_last_offset,
        last_fingerprint = new_fingerprint, watermark = windrow.from_ms(nullif(watermark_ms, 0)),
        snapshot = new_snapshot, committed_at = clock_timestamp()
    WHERE (pipeline, topic, partition) = (pipeline_name, topic_name, partition_number);
END $$;

CREATE TYPE windrow.touch AS (topic text, partition bigint, owner uuid, sequence bigint, watermark_ms bigint);

-- The places, from 1, of the claims that still hold.
CREATE FUNCTION windrow.touch_all(pipeline_name text, given windrow.touch[]) RETURNS SETOF bigint
LANGUAGE sql AS $$
    UPDATE windrow.checkpoints c SET watermark = greatest(c.watermark, windrow.from_ms(nullif(t.watermark_ms, 0)))
    FROM unnest(given) WITH ORDINALITY AS t
    WHERE (c.pipeline, c.topic, c.partition, c.owner, c.sequence)
        = (pipeline_name, t.topic, t.partition, t.owner, t.sequence)
    RETURNING t.ordinality
$$;

CREATE FUNCTION windrow.move_checkpoint(pipeline_name text, topic_name text, partition_number bigint,
                                        seen_sequence bigint, new_next_offset bigint, reason text)
RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO windrow.gaps
    SELECT pipeline, topic, partition, next_offset, new_next_offset, reason FROM windrow.checkpoints
    WHERE (pipeline, topic, partition, sequence) = (pipeline_name, topic_name, partition_number, seen_sequence)
    FOR UPDATE;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    UPDATE windrow.checkpoints
    SET owner = NULL, sequence = sequence + 1, next_offset = new_next_offset, last_offset = -1, last_fingerprint = 0
    WHERE (pipeline, topic, partition) = (pipeline_name, topic_name, partition_number);
    -- A topic that was made again may have fewer partitions; the next claim tells.
    UPDATE windrow.topics SET partitions = NULL WHERE (pipeline, topic) = (pipeline_name, topic_name);
    RETURN true;
END $$;
