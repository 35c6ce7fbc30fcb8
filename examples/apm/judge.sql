-- Judging alert rules, within a flush's transaction.

-- The rule's measure over all stored rows of one window; no row when there were too few transactions.
CREATE OR REPLACE FUNCTION apm.measure(pipeline_name text, rule apm.rules, start timestamptz)
RETURNS TABLE (value float8) LANGUAGE sql STABLE AS $$
    WITH stored AS NOT MATERIALIZED (
        SELECT name, count, sketch FROM windrow.metrics
        WHERE (pipeline, window_start, window_size, key) = (pipeline_name, start, rule.window_size, rule.app)
          AND (rule.action IS NULL OR tags ->> 'action' = rule.action))
    SELECT CASE
        WHEN rule.measure = 'transactions' THEN transactions
        WHEN rule.measure = 'users' THEN
            (SELECT windrow.distinct_count(windrow.merge(sketch)) FROM stored WHERE name = 'users')
        WHEN rule.measure LIKE 'p%' THEN
            (SELECT windrow.quantile(windrow.merge(sketch), substr(rule.measure, 2, 2)::float8 / 100)
             FROM stored WHERE name = 'duration_ms')
        ELSE (SELECT sum(count)::float8 FROM stored
              WHERE name = CASE WHEN rule.measure LIKE 'error%' THEN 'errors' ELSE 'slow' END)
             / CASE WHEN rule.measure LIKE '%rate' THEN transactions ELSE 1 END
        END
    FROM (SELECT sum(count)::float8 FROM stored WHERE name = 'duration_ms') AS total (transactions)
    WHERE transactions >= rule.min_transactions
$$;

-- Up to here, every partition has stored its windows. The flushing one's checkpoint may not yet say so.
CREATE OR REPLACE FUNCTION apm.whole_through(pipeline_name text, own_topic text, own_partition bigint,
                                             own_watermark timestamptz)
RETURNS timestamptz LANGUAGE sql STABLE AS $$
    SELECT min(coalesce(CASE WHEN (t.topic, p) = (own_topic, own_partition) THEN own_watermark ELSE c.watermark END,
                        '-infinity'))
    FROM windrow.topics t
    CROSS JOIN generate_series(0, coalesce(t.partitions, 1) - 1) AS p
    LEFT JOIN windrow.checkpoints c ON (c.pipeline, c.topic, c.partition) = (t.pipeline, t.topic, p)
    WHERE t.pipeline = pipeline_name
$$;

-- `flushed` lists the [app, window start, window size] that this flush wrote rows for. Returns the new alerts,
-- and then a row of nulls if it ran out of time.
--
-- A rate or a percentile of part of a window says nothing about the whole, so a window waits in `unjudged` until
-- every partition has closed it. A count can only grow, so it is also judged as soon as this partition has.
CREATE OR REPLACE FUNCTION apm.judge(pipeline_name text, own_topic text, own_partition bigint, watermark_ms bigint,
                                     flushed json)
RETURNS TABLE (job_id text, job_app text, job_arguments text) LANGUAGE plpgsql
-- A plan is kept for the connection's life, and may have been made while the tables were empty.
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off
-- Waiting for a turn is cheaper than writing the flush again.
SET lock_timeout = '10s'
AS $$
DECLARE
    counts CONSTANT text[] := '{transactions, errors, slow, users}';
    closed timestamptz := windrow.from_ms(watermark_ms);
    closed_apps text[];
    whole timestamptz;
    deadline timestamptz;
    one_app text;
BEGIN
    IF NOT EXISTS (SELECT FROM apm.rules) THEN
        RETURN;
    END IF;
    -- Two flushes that commit together would each miss the other's rows and watermark, and neither would judge.
    PERFORM pg_advisory_xact_lock(hashtext('apm.judge'), hashtext(pipeline_name));
    whole := apm.whole_through(pipeline_name, own_topic, own_partition, closed);
    deadline := clock_timestamp() + interval '2 seconds';

    WITH watched AS (
        SELECT * FROM (SELECT item ->> 0, windrow.from_ms((item ->> 1)::bigint), (item ->> 2)::bigint * interval '1 ms'
                       FROM json_array_elements(flushed) AS item) AS given (app, start, size)
        WHERE EXISTS (SELECT FROM apm.rules r WHERE (r.app, r.window_size) = (given.app, size) OFFSET 0)
    ), noted AS (
        INSERT INTO apm.unjudged SELECT pipeline_name, app, start, size, start + size FROM watched
        ON CONFLICT DO NOTHING
    )
    SELECT array_agg(DISTINCT app) INTO closed_apps FROM watched
    WHERE start + size <= closed
      AND EXISTS (SELECT FROM apm.rules r WHERE r.app = watched.app AND r.measure = ANY (counts) OFFSET 0);

    FOR one_app IN
        SELECT app FROM (SELECT app, window_end FROM apm.unjudged WHERE pipeline = pipeline_name AND window_end <= whole
                         UNION ALL SELECT unnest(closed_apps), 'infinity') AS due
        GROUP BY app ORDER BY min(window_end)
    LOOP
        RETURN QUERY
        WITH settled AS (
            DELETE FROM apm.unjudged u WHERE u.app = one_app AND u.pipeline = pipeline_name AND u.window_end <= whole
        ), judged AS MATERIALIZED (
            SELECT r.*, u.window_start, (SELECT value FROM apm.measure(pipeline_name, r, u.window_start))
            FROM apm.unjudged u JOIN apm.rules r USING (app, window_size)
            WHERE u.app = one_app AND u.pipeline = pipeline_name
              AND (u.window_end <= whole OR u.window_end <= closed AND r.measure = ANY (counts))
        ), fired AS (
            INSERT INTO apm.alerts
            SELECT pipeline_name, app, name, window_start, window_size, value FROM judged WHERE value > above
            ON CONFLICT DO NOTHING RETURNING rule AS name, window_start
        )
        SELECT encode(sha256(convert_to(json_build_array(pipeline_name, app, name, windrow.to_ms(window_start),
                                                         extract(epoch FROM window_size))::text, 'UTF8')), 'hex'),
               app,
               json_build_array(json_build_object(
                   'app', app, 'rule', name, 'measure', measure, 'action', action, 'above', above, 'value', value,
                   'window_start_ms', windrow.to_ms(window_start),
                   'window_size_ms', (extract(epoch FROM window_size) * 1000)::bigint))::text
        FROM fired JOIN judged USING (name, window_start);
        -- A statement that outlasted store_timeout would never end.
        IF clock_timestamp() > deadline THEN
            RETURN NEXT;
            RETURN;
        END IF;
    END LOOP;
END $$;

-- No row unless there are rules that this pipeline can never fire.
CREATE OR REPLACE FUNCTION apm.idle_rules(pipeline_name text) RETURNS TABLE (rules bigint, size text)
LANGUAGE sql STABLE AS $$
    SELECT count(*), min(window_size)::text FROM apm.rules
    WHERE window_size NOT IN (SELECT window_size FROM windrow.window_sizes WHERE pipeline = pipeline_name AND in_use)
    HAVING count(*) > 0
$$;
