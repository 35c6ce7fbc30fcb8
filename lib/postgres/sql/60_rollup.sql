-- The bounds of the buckets that overlap [since, until), in order.
CREATE FUNCTION windrow.bucket_edges(bucket interval, since timestamptz, until timestamptz, time_zone text)
RETURNS timestamptz[] LANGUAGE plpgsql STABLE STRICT AS $$
DECLARE
    months integer := extract(year FROM bucket) * 12 + extract(month FROM bucket);
    local_since timestamp := since AT TIME ZONE time_zone;
    first timestamp;
    edges timestamptz[];
BEGIN
    IF bucket <= interval '0' OR (months <> 0 AND bucket <> make_interval(months => months)) THEN
        RAISE 'a bucket must be positive, and either whole months or free of them: % is not', bucket;
    ELSIF extract(epoch FROM until) - extract(epoch FROM since) NOT BETWEEN 0 AND 1e6 * extract(epoch FROM bucket) THEN
        RAISE 'the range must run forwards, over at most a million buckets';
    END IF;
    first := CASE months
        WHEN 0 THEN date_bin(bucket, local_since, timestamp '2001-01-01') -- a Monday
        ELSE date_trunc('month', local_since) - make_interval(months =>
                 (extract(year FROM local_since) * 12 + extract(month FROM local_since) - 1)::integer % months)
    END;
    -- Short buckets keep their length, so an hour that the clocks repeat shows twice. Longer ones follow the clocks.
    IF bucket <= interval '1 hour' THEN
        edges := ARRAY(SELECT generate_series(since - (local_since - first), until + bucket, bucket));
    ELSE
        edges := ARRAY(SELECT DISTINCT t AT TIME ZONE time_zone
                       FROM generate_series(first - bucket, (until AT TIME ZONE time_zone) + 2 * bucket, bucket) AS t
                       ORDER BY 1);
    END IF;
    RETURN edges[width_bucket(since, edges) : width_bucket(until - interval '1 microsecond', edges) + 1];
END $$;

-- Each size of the pipeline, and the start of its first window that lies between the edges, if any.
CREATE FUNCTION windrow.stored_sizes(pipeline_name text, edges timestamptz[])
RETURNS TABLE (size interval, retention interval, in_use boolean, first timestamptz) LANGUAGE sql STABLE AS $$
    SELECT z.window_size, z.retention, z.in_use,
           (SELECT min(w.window_start) FROM windrow.windows w
            WHERE (w.pipeline, w.window_size) = (z.pipeline, z.window_size)
              AND w.window_start BETWEEN edges[1] AND edges[cardinality(edges)] - z.window_size)
    FROM windrow.window_sizes z WHERE z.pipeline = pipeline_name
$$;

-- Of the sizes whose windows never straddle an edge: one that reaches back furthest, then the finest,
-- which is the most up to date.
CREATE FUNCTION windrow.fitting_window_size(pipeline_name text, edges timestamptz[], wanted interval)
RETURNS interval LANGUAGE plpgsql STABLE AS $$
DECLARE
    fitting record;
BEGIN
    SELECT size, first INTO fitting FROM windrow.stored_sizes(pipeline_name, edges)
    WHERE size = coalesce(wanted, size)
      AND NOT EXISTS (SELECT FROM unnest(edges) AS edge WHERE date_bin(size, edge, timestamptz 'epoch') <> edge)
    ORDER BY first IS NULL, in_use DESC, greatest(now() - retention, edges[1]), first + size, size LIMIT 1;
    IF NOT FOUND THEN
        RAISE 'the windows of pipeline % cannot fill these buckets exactly', quote_literal(pipeline_name)
        USING HINT = 'Its window sizes: ' || coalesce((SELECT string_agg(window_size::text, ', ' ORDER BY window_size)
                                                       FROM windrow.window_sizes WHERE pipeline = pipeline_name), 'none');
    ELSIF wanted IS NULL AND EXISTS (SELECT FROM windrow.stored_sizes(pipeline_name, edges)
                                     WHERE first + size <= coalesce(fitting.first, 'infinity')) THEN
        RAISE 'windows of % fill these buckets only from %, and another size holds earlier data', fitting.size,
              coalesce(fitting.first, edges[cardinality(edges)])
        USING HINT = 'Start the range later, use other buckets, or give window_size to read that size alone.';
    END IF;
    RETURN fitting.size;
END $$;

CREATE FUNCTION windrow.rollup(pipeline text, metric text, bucket interval, since timestamptz, until timestamptz,
                               time_zone text DEFAULT 'UTC', only_key text DEFAULT NULL,
                               zero_rows boolean DEFAULT false, window_size interval DEFAULT NULL)
RETURNS TABLE (bucket_start timestamptz, key text, name text, tags jsonb, kind text, count bigint, sum numeric,
               min float8, max float8, last float8, sketch bytea)
LANGUAGE plpgsql STABLE SET plan_cache_mode = force_custom_plan SET jit = off AS $$
DECLARE
    edges timestamptz[] := windrow.bucket_edges(bucket, since, until, time_zone);
    size interval := windrow.fitting_window_size(pipeline, edges, window_size);
BEGIN
    RETURN QUERY
    WITH filled AS (
        SELECT edges[width_bucket(m.window_start, edges)] AS start, m.key, m.tags, m.kind,
               sum(m.count)::bigint AS count, sum(m.sum) AS sum, min(m.min) AS min, max(m.max) AS max,
               (array_agg(m.last ORDER BY m.window_start DESC))[1] AS last,
               windrow.merge(m.sketch) AS sketch
        FROM windrow.metrics m
        WHERE (m.pipeline, m.name, m.window_size) = (rollup.pipeline, metric, size)
          AND (only_key IS NULL OR m.key = only_key)
          AND m.window_start >= edges[1] AND m.window_start < edges[cardinality(edges)]
        GROUP BY 1, 2, 3, 4
    )
    SELECT f.start, f.key COLLATE "default", metric, f.tags, f.kind, f.count, f.sum, f.min, f.max, f.last, f.sketch
    FROM filled f
    UNION ALL
    SELECT e.start, e.key, metric, e.tags, e.kind, 0, CASE WHEN e.kind <> 'distinct' THEN 0 END, NULL, NULL, NULL, NULL
    FROM (SELECT start, s.* FROM unnest(trim_array(edges, 1)) AS start,
                                 (SELECT DISTINCT f.key, f.tags, f.kind FROM filled f) s
          WHERE zero_rows
          EXCEPT SELECT f.start, f.key, f.tags, f.kind FROM filled f) e
    ORDER BY 1, 2, 4;
END $$;
