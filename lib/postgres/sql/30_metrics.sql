-- Filters reach `windows` and `series` first, and each pair of theirs is one probe of the rows' index.
CREATE VIEW windrow.metrics AS
SELECT w.pipeline, w.window_start, w.window_size, s.key, s.name, s.tags, s.kind,
       least(floor(sum(r.count) + 0.5), 9.2e18)::bigint AS count,
       CASE WHEN s.kind <> 'distinct' THEN
           coalesce(sum(r.whole), 0) + coalesce(sum(r.fraction::numeric), 0) + coalesce(sum(r.wide), 0)
       END AS sum,
       min(r.min) AS min,
       max(r.max) AS max,
       (array_agg(r.last ORDER BY r.last_time_ns DESC, r.last_offset DESC, r.last DESC))[1] AS last,
       windrow.merge(r.sketch) AS sketch
FROM windrow.windows w
JOIN windrow.window_rows r ON r.window_id = w.id
JOIN windrow.series s ON s.id = r.series_id AND s.pipeline = w.pipeline
-- Always true. The planner charges each window for a probe of every shelf, though only one is probed, and so
-- would rather scan them all. Each of these tests makes it expect a third as many windows.
WHERE w.id >= w.number AND w.id >= w.shelf AND w.id + w.number > w.shelf
GROUP BY w.id, s.id;

CREATE FUNCTION windrow.complete_through(pipeline text) RETURNS timestamptz LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT date_bin((SELECT min(z.window_size) FROM windrow.window_sizes z
                     WHERE z.pipeline = complete_through.pipeline AND z.in_use),
                    min(c.watermark), timestamptz 'epoch')
    FROM windrow.topics t
    CROSS JOIN generate_series(0, coalesce(t.partitions, 1) - 1) AS p
    LEFT JOIN windrow.checkpoints c ON (c.pipeline, c.topic, c.partition) = (t.pipeline, t.topic, p)
    WHERE t.pipeline = complete_through.pipeline
    HAVING count(*) = count(c.watermark);
END;
