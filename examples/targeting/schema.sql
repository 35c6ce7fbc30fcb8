SET LOCAL client_min_messages = warning;
SET LOCAL timezone = 'UTC';
SET LOCAL work_mem = '64MB';

CREATE TEMP TABLE staged (
    kind text, id text COLLATE "C", body jsonb, file text, line bigint, "column" bigint
) ON COMMIT DROP;

-- After the first write, by which servers under another role learn when this transaction began.
SELECT pg_advisory_xact_lock(hashtext('windrow-targeting load'));

DO $schema$ BEGIN
IF to_regclass('targeting.pages') IS NOT NULL THEN RETURN; END IF;
CREATE SCHEMA IF NOT EXISTS targeting;

CREATE TABLE targeting.contents (id text COLLATE "C" PRIMARY KEY, body jsonb NOT NULL);

-- A deleted page or user stays as a null, so that servers learn of it as of any other change.
CREATE TABLE targeting.pages (
    id text COLLATE "C" PRIMARY KEY,
    record jsonb,
    updated_at timestamptz NOT NULL DEFAULT now()
);
CREATE TABLE targeting.users (
    id text COLLATE "C" PRIMARY KEY,
    attributes jsonb CHECK (jsonb_typeof(attributes) = 'object'),
    updated_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON targeting.pages (updated_at);
CREATE INDEX ON targeting.users (updated_at);

-- In PL/pgSQL, because windrow.metrics need not exist yet.
CREATE FUNCTION targeting.click_through(
    pipeline text, since timestamptz DEFAULT '-infinity', until timestamptz DEFAULT 'infinity',
    only_page text DEFAULT NULL
) RETURNS TABLE (content text, impressions numeric, clicks numeric, rate numeric)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
    WITH by_size AS (
        SELECT m.tags ->> 'content' AS id, m.window_size,
               coalesce(sum(m.sum) FILTER (WHERE m.name = 'impressions'), 0) AS shown,
               coalesce(sum(m.sum) FILTER (WHERE m.name = 'clicks'), 0) AS clicked
          FROM windrow.metrics m
         WHERE m.pipeline = click_through.pipeline AND m.name IN ('impressions', 'clicks')
           AND m.window_start >= since AND m.window_start < until
           AND (only_page IS NULL OR m.key = only_page)
         GROUP BY 1, 2)
    SELECT id, shown, clicked, round(clicked / nullif(shown, 0), 6)
      FROM by_size WHERE window_size = (SELECT min(window_size) FROM by_size)
     ORDER BY id;
END $$;
END $schema$;
