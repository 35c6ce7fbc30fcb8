-- The list of apps, and what makes and keeps an app's two tables. Run once, in one transaction.
CREATE SCHEMA IF NOT EXISTS devices;

-- What an app's tables are named after: a plain id itself, and any other by its hash. Only the latter
-- hold two underscores in a row, so the two kinds cannot meet. Neither needs quotes.
CREATE FUNCTION devices.stem(app text) RETURNS text LANGUAGE sql IMMUTABLE STRICT
RETURN CASE
    WHEN app COLLATE "C" ~ '^[a-z][a-z0-9]*(_[a-z0-9]+)*$' AND length(app) <= 48 THEN app
    ELSE left(lower(regexp_replace(app COLLATE "C", '^(?=[0-9])|[^A-Za-z0-9]+', '_', 'g')), 20)
        || '__' || left(encode(sha256(convert_to(app, 'UTF8')), 'hex'), 32)
END;

CREATE TABLE devices.apps (
    app text PRIMARY KEY,
    topic text NOT NULL UNIQUE,
    write_budget bigint NOT NULL DEFAULT 0 CHECK (write_budget BETWEEN 0 AND 1000000000)
);

-- Two writers that each saw only their own devices could both take a token, so an app's writers take
-- turns, edits by hand included. The lock comes before any row's, and so cannot deadlock with those.
CREATE FUNCTION devices.take_turn() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('devices.take_turn'), TG_RELID::int);
    RETURN NULL;
END $$;

-- The token table is a function of the device table: each token that a device names, with the device
-- that registered it last. So it cannot depend on batches or on order either. This works it out anew
-- for the tokens that a statement may have moved. A device that merely registers again can move only a
-- token that it shares with another, and those few have a small index of their own.
CREATE FUNCTION devices.keep_tokens() RETURNS trigger LANGUAGE plpgsql SET jit = off AS $$
DECLARE
    nothing CONSTANT text := format('(SELECT * FROM %s WHERE false)', TG_RELID::regclass);
BEGIN
    -- An upsert calls this twice, and one call often has no rows to plan for.
    IF TG_OP <> 'DELETE' THEN
        IF NOT EXISTS (SELECT FROM new_rows) THEN
            RETURN NULL;
        END IF;
    END IF;
    EXECUTE format($sql$
        WITH moved AS (
            SELECT DISTINCT token FROM %3$s o FULL JOIN %4$s n USING (device_id, token)
            WHERE (n.registered_at >= o.registered_at) IS NOT TRUE
               OR n.device_id <> (SELECT device_id FROM devices.%2$I t WHERE t.token = n.token AND is_shared)
        ), claims AS MATERIALIZED (
            SELECT token, ARRAY(SELECT device_id FROM %1$s d WHERE d.token = moved.token
                                ORDER BY registered_at DESC, wr_latest DESC NULLS LAST, device_id DESC
                                LIMIT 2) AS newest
            FROM moved
        ), unheld AS (
            DELETE FROM devices.%2$I WHERE token = ANY (ARRAY(SELECT token FROM claims WHERE cardinality(newest) = 0))
        )
        INSERT INTO devices.%2$I AS t
        SELECT token, newest[1], cardinality(newest) > 1 FROM claims WHERE cardinality(newest) > 0
        ON CONFLICT (token) DO UPDATE SET device_id = excluded.device_id, is_shared = excluded.is_shared
        WHERE (t.device_id, t.is_shared) <> (excluded.device_id, excluded.is_shared)
        $sql$,
        TG_RELID::regclass, TG_ARGV[0],
        CASE TG_OP WHEN 'INSERT' THEN nothing ELSE 'old_rows' END,
        CASE TG_OP WHEN 'DELETE' THEN nothing ELSE 'new_rows' END);
    RETURN NULL;
END $$;

CREATE FUNCTION devices.create_tables(app text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    stem CONSTANT text := devices.stem(app);
BEGIN
    IF to_regclass(format('devices.%I', stem || '_devices')) IS NOT NULL THEN
        RETURN;
    END IF;
    -- The free space lets a device that registers again stay in its block, which spares both indexes.
    EXECUTE format($sql$
        CREATE TABLE devices.%1$I (
            device_id text COLLATE "C" PRIMARY KEY,
            token text COLLATE "C" NOT NULL,
            registered_at timestamptz NOT NULL,
            metadata jsonb,
            wr_latest uuid
        ) WITH (fillfactor = 80);
        CREATE INDEX ON devices.%1$I (token);
        CREATE TABLE devices.%2$I (
            token text COLLATE "C" PRIMARY KEY,
            device_id text COLLATE "C" NOT NULL,
            is_shared boolean NOT NULL DEFAULT false
        );
        CREATE INDEX ON devices.%2$I (token) WHERE is_shared;

        CREATE TRIGGER take_turn BEFORE INSERT OR UPDATE OR DELETE ON devices.%1$I
            EXECUTE FUNCTION devices.take_turn();
        CREATE TRIGGER inserted AFTER INSERT ON devices.%1$I REFERENCING NEW TABLE new_rows
            EXECUTE FUNCTION devices.keep_tokens(%2$L);
        CREATE TRIGGER updated AFTER UPDATE ON devices.%1$I REFERENCING OLD TABLE old_rows NEW TABLE new_rows
            EXECUTE FUNCTION devices.keep_tokens(%2$L);
        CREATE TRIGGER deleted AFTER DELETE ON devices.%1$I REFERENCING OLD TABLE old_rows
            EXECUTE FUNCTION devices.keep_tokens(%2$L);
        $sql$, stem || '_devices', stem || '_tokens');
END $$;
