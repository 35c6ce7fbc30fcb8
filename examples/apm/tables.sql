-- The schema of windrow-apm, but for apm.incidents, which windrow makes from its declaration in processor.c.
CREATE SCHEMA IF NOT EXISTS apm;

-- Yours to fill. An app without a row gets the defaults.
CREATE TABLE IF NOT EXISTS apm.settings (
    app text PRIMARY KEY,
    slow_ms float8 NOT NULL DEFAULT 500 CHECK (slow_ms BETWEEN 0 AND 1e12),
    ignored_actions text[] NOT NULL DEFAULT '{}',
    updated_at timestamptz NOT NULL DEFAULT clock_timestamp()
);
CREATE INDEX IF NOT EXISTS settings_by_update ON apm.settings (updated_at);

CREATE OR REPLACE FUNCTION apm.note_update() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.updated_at := clock_timestamp();
    RETURN NEW;
END $$;
CREATE OR REPLACE TRIGGER note_update BEFORE UPDATE ON apm.settings FOR EACH ROW EXECUTE FUNCTION apm.note_update();

-- Yours to fill. A rule fires for each window whose measure is above the threshold.
CREATE TABLE IF NOT EXISTS apm.rules (
    app text,
    name text CHECK (octet_length(name) <= 200),
    measure text NOT NULL CHECK (measure IN
        ('transactions', 'errors', 'slow', 'users', 'error_rate', 'slow_rate', 'p50_ms', 'p95_ms', 'p99_ms')),
    above float8 NOT NULL CHECK (above BETWEEN 0 AND 1e18),
    action text, -- null is the whole app
    window_size interval NOT NULL DEFAULT '1 minute' CHECK (window_size > '0'),
    min_transactions bigint NOT NULL DEFAULT 1,
    PRIMARY KEY (app, name),
    CONSTRAINT a_rate_is_a_fraction_below_1 CHECK (measure NOT LIKE '%rate' OR above < 1)
);

-- The key is what makes a rule fire once.
CREATE TABLE IF NOT EXISTS apm.alerts (
    pipeline text,
    app text,
    rule text,
    window_start timestamptz,
    window_size interval,
    value float8 NOT NULL,
    fired_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (pipeline, app, rule, window_start, window_size)
);

-- Windows that have gained rows, and whose rules have yet to be judged on the whole.
CREATE TABLE IF NOT EXISTS apm.unjudged (
    pipeline text,
    app text,
    window_start timestamptz,
    window_size interval,
    window_end timestamptz NOT NULL,
    PRIMARY KEY (app, pipeline, window_start, window_size)
);

CREATE OR REPLACE VIEW apm.actions AS
SELECT pipeline, window_start, window_size, key AS app, tags ->> 'action' AS action,
       max(count) FILTER (WHERE name = 'duration_ms') AS transactions,
       coalesce(max(count) FILTER (WHERE name = 'errors'), 0) AS errors,
       coalesce(max(count) FILTER (WHERE name = 'slow'), 0) AS slow,
       coalesce(max(windrow.distinct_count(sketch)) FILTER (WHERE name = 'users'), 0) AS users,
       max(sum / count) FILTER (WHERE name = 'duration_ms')::float8 AS mean_ms,
       max(windrow.quantile(sketch, 0.5)) AS p50_ms,
       max(windrow.quantile(sketch, 0.95)) AS p95_ms,
       max(windrow.quantile(sketch, 0.99)) AS p99_ms
FROM windrow.metrics
WHERE name IN ('duration_ms', 'errors', 'slow', 'users')
GROUP BY 1, 2, 3, 4, 5;
