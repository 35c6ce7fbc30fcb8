-- Each window size that has a retention. Data expires only when both the caller's clock and the server's
-- say so. A shelf spans an eighth of the retention, in whole windows, which bounds the number of tables.
CREATE FUNCTION windrow.retentions(pipeline_name text, moment timestamptz)
RETURNS TABLE (window_size interval, in_use boolean, present timestamptz, cutoff timestamptz, span interval)
LANGUAGE sql STABLE AS $$
    SELECT window_size, in_use, least(moment, now()), least(moment, now()) - retention,
           window_size * ceil(extract(epoch FROM retention) / extract(epoch FROM window_size) / 8)
    FROM windrow.window_sizes WHERE pipeline = pipeline_name AND retention IS NOT NULL
$$;

CREATE FUNCTION windrow.missing_shelves(pipeline_name text, moment timestamptz)
RETURNS TABLE (window_size interval, starts timestamptz, ends timestamptz) LANGUAGE sql STABLE AS $$
    SELECT r.window_size, t, t + r.span
    FROM windrow.retentions(pipeline_name, moment) r,
         generate_series(date_bin(r.span, r.cutoff, timestamptz 'epoch'), r.present + r.span, r.span) AS t
    WHERE r.in_use AND NOT EXISTS (
        SELECT FROM windrow.shelves s
        WHERE (s.pipeline, s.window_size, s.starts, s.ends) = (pipeline_name, r.window_size, t, t + r.span))
$$;

CREATE FUNCTION windrow.expired_shelves(pipeline_name text, moment timestamptz) RETURNS SETOF integer
LANGUAGE sql STABLE AS $$
    SELECT s.id FROM windrow.retentions(pipeline_name, moment) r
    JOIN windrow.shelves s ON (s.pipeline, s.window_size) = (pipeline_name, r.window_size) AND s.ends <= r.cutoff
$$;

-- Those that no drop will take in time: on shelf 0, or on a shelf made for a longer retention.
CREATE FUNCTION windrow.expired_strays(pipeline_name text, moment timestamptz) RETURNS SETOF bigint
LANGUAGE sql STABLE AS $$
    SELECT w.id FROM windrow.retentions(pipeline_name, moment) r
    JOIN windrow.windows w ON (w.pipeline, w.window_size) = (pipeline_name, r.window_size)
                          AND w.window_start <= r.cutoff - r.window_size
    WHERE NOT EXISTS (SELECT FROM windrow.shelves s WHERE s.id = w.shelf AND s.ends - s.starts <= r.span)
$$;

-- The kind of upkeep that is due, if any. `quiet` is how long a window is left alone after a write.
CREATE FUNCTION windrow.next_chore(pipeline_name text, moment timestamptz, quiet interval, with_tables boolean)
RETURNS text LANGUAGE plpgsql STABLE SET jit = off AS $$
BEGIN
    IF with_tables AND EXISTS (SELECT FROM windrow.missing_shelves(pipeline_name, moment)) THEN
        RETURN 'add shelves';
    ELSIF with_tables AND EXISTS (SELECT FROM windrow.expired_shelves(pipeline_name, moment)) THEN
        RETURN 'drop shelves';
    ELSIF EXISTS (SELECT FROM windrow.expired_strays(pipeline_name, moment)) THEN
        RETURN 'delete strays';
    ELSIF EXISTS (SELECT FROM windrow.checkpoints
                  WHERE pipeline = pipeline_name AND committed_at > moment - quiet
                    AND watermark < committed_at - interval '1 hour') THEN
        RETURN NULL; -- a backlog is being replayed, and needs the database more
    ELSIF EXISTS (SELECT FROM windrow.uncompacted WHERE pipeline = pipeline_name AND settled_at <= moment - quiet) THEN
        RETURN 'compact';
    END IF;
    RETURN NULL;
END $$;

-- These two run as the schema's owner, so that the engine's role needs no right to create or drop tables.
CREATE FUNCTION windrow.add_shelf(pipeline_name text, moment timestamptz) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    shelf integer;
BEGIN
    INSERT INTO windrow.shelves (pipeline, window_size, starts, ends)
    SELECT pipeline_name, m.* FROM windrow.missing_shelves(pipeline_name, moment) m LIMIT 1
    RETURNING id INTO shelf;
    IF FOUND THEN
        -- Unlike CREATE TABLE ... PARTITION OF, attaching waits for no flush and no query.
        EXECUTE format('CREATE TABLE windrow.window_rows_%s (LIKE windrow.window_rows INCLUDING STORAGE)', shelf);
        EXECUTE format('ALTER TABLE windrow.window_rows ATTACH PARTITION windrow.window_rows_%s FOR VALUES FROM (%s) TO (%s)',
                       shelf, windrow.first_window_id(shelf), windrow.first_window_id(shelf + 1));
    END IF;
END $$;

CREATE FUNCTION windrow.drop_shelf(pipeline_name text, moment timestamptz) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    expired integer := (SELECT min(id) FROM windrow.expired_shelves(pipeline_name, moment) AS id);
BEGIN
    IF expired IS NOT NULL THEN
        DELETE FROM windrow.shelves WHERE id = expired;
        DELETE FROM windrow.windows
        WHERE id >= windrow.first_window_id(expired) AND id < windrow.first_window_id(expired + 1);
        EXECUTE format('DROP TABLE windrow.window_rows_%s', expired);
    END IF;
END $$;

REVOKE EXECUTE ON FUNCTION windrow.add_shelf, windrow.drop_shelf FROM PUBLIC;

-- Large windows are worked through in slices of some 2,000 rows. This is the last series of the slice that
-- begins at `first`, or null if the window ends sooner.
CREATE FUNCTION windrow.slice_end(target bigint, first uuid) RETURNS uuid LANGUAGE sql STABLE
RETURN (SELECT series_id FROM windrow.window_rows WHERE window_id = target AND series_id > first
        ORDER BY series_id OFFSET 2000 LIMIT 1);

CREATE FUNCTION windrow.delete_stray_slice(pipeline_name text, moment timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    target bigint := (SELECT id FROM windrow.expired_strays(pipeline_name, moment) AS id LIMIT 1);
    through uuid := windrow.slice_end(target, '00000000-0000-0000-0000-000000000000');
BEGIN
    IF through IS NULL THEN
        DELETE FROM windrow.windows WHERE id = target; -- first, so that no flush can add rows behind us
    END IF;
    DELETE FROM windrow.window_rows
    WHERE window_id = target AND series_id <= coalesce(through, 'ffffffff-ffff-ffff-ffff-ffffffffffff');
END $$;

CREATE FUNCTION windrow.compact_slice(pipeline_name text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    entry windrow.uncompacted;
    first uuid;
    through uuid;
    repeated uuid[];
BEGIN
    DELETE FROM windrow.uncompacted
    WHERE ctid = (SELECT ctid FROM windrow.uncompacted WHERE pipeline = pipeline_name ORDER BY settled_at LIMIT 1)
    RETURNING * INTO entry;
    IF entry.resume_at IS NULL THEN
        -- A pass from the start covers every write so far; later ones leave entries of their own.
        DELETE FROM windrow.uncompacted WHERE window_id = entry.window_id;
    END IF;
    first := coalesce(entry.resume_at, '00000000-0000-0000-0000-000000000000');
    through := windrow.slice_end(entry.window_id, first);
    IF through IS NOT NULL THEN
        INSERT INTO windrow.uncompacted VALUES (pipeline_name, entry.window_id, entry.settled_at, through);
    END IF;

    repeated := ARRAY(SELECT series_id FROM windrow.window_rows
                      WHERE window_id = entry.window_id
                        AND series_id BETWEEN first AND coalesce(through, 'ffffffff-ffff-ffff-ffff-ffffffffffff')
                      GROUP BY series_id HAVING count(*) > 1);
    -- Fractions are added as numerics, as the view adds them, so that not even a last digit changes.
    WITH parts AS (
        DELETE FROM windrow.window_rows WHERE window_id = entry.window_id AND series_id = ANY (repeated)
        RETURNING *, coalesce(whole, 0)::numeric + coalesce(fraction::numeric, 0) + coalesce(wide, 0) AS total
    )
    INSERT INTO windrow.window_rows (window_id, series_id, count, wide, min, max, last, last_time_ns, last_offset, sketch)
    SELECT entry.window_id, series_id, sum(count), sum(total), min(min), max(max),
           (array_agg(last ORDER BY last_time_ns DESC, last_offset DESC, last DESC))[1],
           max(last_time_ns), (max(ARRAY[last_time_ns, last_offset]))[2],
           windrow.merge(sketch)
    FROM parts GROUP BY series_id;
END $$;

-- One bounded step; true if another would find work. While it waits for a lock, flushes may queue behind
-- it, so it soon gives up and leaves that chore to a later step.
CREATE FUNCTION windrow.maintain(pipeline_name text, moment timestamptz, quiet interval) RETURNS boolean
LANGUAGE plpgsql SET lock_timeout = '100ms' SET jit = off SET enable_seqscan = off AS $$
DECLARE
    stop_at timestamptz := clock_timestamp() + interval '100 milliseconds';
    with_tables boolean := true;
    chore text;
BEGIN
    IF NOT pg_try_advisory_xact_lock(hashtext('windrow.maintain'), hashtext(pipeline_name)) THEN
        RETURN false;
    END IF;
    LOOP
        chore := windrow.next_chore(pipeline_name, moment, quiet, with_tables);
        EXIT WHEN chore IS NULL OR clock_timestamp() > stop_at;
        BEGIN
            CASE chore
                WHEN 'add shelves' THEN PERFORM windrow.add_shelf(pipeline_name, moment);
                WHEN 'delete strays' THEN PERFORM windrow.delete_stray_slice(pipeline_name, moment);
                WHEN 'compact' THEN PERFORM windrow.compact_slice(pipeline_name);
                WHEN 'drop shelves' THEN
                    PERFORM windrow.drop_shelf(pipeline_name, moment);
                    stop_at := '-infinity'; -- flushes wait until this commits
            END CASE;
        EXCEPTION WHEN lock_not_available THEN
            RAISE NOTICE 'upkeep could not % now, as another transaction holds a lock', chore;
            IF chore NOT LIKE '% shelves' THEN
                RETURN false;
            END IF;
            with_tables := false;
            stop_at := clock_timestamp() + interval '100 milliseconds';
        END;
    END LOOP;
    RETURN chore IS NOT NULL;
END $$;

-- A client that freezes, or is cut off, between a call and the COMMIT behind it keeps its locks. It counts
-- as active, so none of the server's timeouts ends it. Its work is uncommitted, and it will try again.
CREATE FUNCTION windrow.end_stalled_writers(store_timeout_ms bigint) RETURNS SETOF boolean LANGUAGE sql AS $$
    SELECT pg_terminate_backend(holder.pid) FROM pg_stat_activity holder
    WHERE (holder.datname, holder.usename, holder.state) = (current_database(), current_user, 'active')
      AND holder.wait_event IN ('ClientRead', 'ClientWrite')
      AND CASE
          -- With a processor's tables or names locked, a healthy client may still be sending a large snapshot.
          -- Those who wait for it give up too soon to be seen.
          WHEN holder.pid IN (SELECT pid FROM pg_locks WHERE locktype = 'advisory'
                              AND classid IN (hashtext('windrow.table')::oid, hashtext('windrow.hook')::oid))
          THEN holder.query_start < clock_timestamp() - store_timeout_ms * interval '1 millisecond'
          ELSE holder.query_start < clock_timestamp() - interval '2 seconds'
               AND holder.query ~ '^(SELECT (\* FROM )?windrow\.|COMMIT$)'
               AND holder.pid IN (SELECT unnest(pg_blocking_pids(waiter.pid)) FROM pg_stat_activity waiter
                                  WHERE waiter.wait_event IN ('transactionid', 'advisory'))
          END
$$;
