-- For the suites of devices.py: their events, the naive result, and the peer's statement.
DROP SCHEMA IF EXISTS devices, trial CASCADE;
CREATE SCHEMA trial;

-- A null token is a removal. They are sent in the order of `place`.
CREATE TABLE trial.events (place bigint, device text COLLATE "C", token text COLLATE "C", at timestamptz, metadata text);

CREATE FUNCTION trial.metadata(device bigint) RETURNS text LANGUAGE sql IMMUTABLE
RETURN '{"os":"ios 17.' || device % 7 || '","app_version":"4.12.' || device % 5
    || '","locale":"en_US","model":"iPhone15,2","time_zone":"Europe/Berlin"}';

CREATE FUNCTION trial.token(seed text) RETURNS text LANGUAGE sql IMMUTABLE RETURN md5(seed) || md5(seed || '+');

-- Each device once, in no order, so that nothing can be coalesced. After the first wave, 5% come with a
-- new token, 1% with another's, and 1% leave.
CREATE PROCEDURE trial.add_wave(wave int, devices bigint) LANGUAGE sql AS $$
    INSERT INTO trial.events
    SELECT wave * devices + row_number() OVER (ORDER BY md5(i || '/' || wave)), md5('device' || i),
        CASE WHEN wave = 0 OR (i + wave) % 100 >= 7 THEN trial.token(i::text)
             WHEN (i + wave) % 100 >= 2 THEN trial.token(i || '/' || wave)
             WHEN (i + wave) % 100 = 1 THEN trial.token((i + 50)::text) END,
        '2024-01-01'::timestamptz + (wave * devices + i) * interval '1 ms', trial.metadata(i + wave)
    FROM generate_series(0, devices - 1) i
$$;

CREATE FUNCTION trial.json(e trial.events) RETURNS text LANGUAGE sql STABLE
RETURN '{"device":"' || e.device || '","time_ms":' || (extract(epoch FROM e.at) * 1000)::bigint
    || coalesce(',"token":"' || e.token || '","metadata":' || e.metadata, ',"removed":true') || '}';

-- The rows in which an app's tables differ from what the first events must give.
CREATE FUNCTION trial.wrong_rows(app text, events bigint, OUT wrong bigint) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format($sql$
        WITH latest AS (SELECT DISTINCT ON (device) * FROM trial.events WHERE place <= $1 ORDER BY device, at DESC),
        live AS (SELECT * FROM latest WHERE token IS NOT NULL),
        holders AS (SELECT DISTINCT ON (token) token, device FROM live ORDER BY token, at DESC)
        SELECT (SELECT count(*) FROM live l FULL JOIN devices.%1$s_devices d ON d.device_id = l.device
                WHERE (l.token, l.at, l.metadata::jsonb) IS DISTINCT FROM (d.token, d.registered_at, d.metadata))
             + (SELECT count(*) FROM holders FULL JOIN devices.%1$s_tokens USING (token)
                WHERE device IS DISTINCT FROM device_id)
        $sql$, app) INTO wrong USING events;
END $$;

CREATE TABLE trial.writes (rows bigint);
CREATE FUNCTION trial.note_writes() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO trial.writes SELECT count(*) FROM written HAVING count(*) > 0;
    RETURN NULL;
END $$;

-- The peer, on tables without triggers. It touches the token table only where it must, and is spared
-- remembering removals.
CREATE FUNCTION trial.register(device text, new_token text, at timestamptz, new_metadata jsonb) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    old_token text;
BEGIN
    SELECT token INTO old_token FROM devices.peer_devices WHERE device_id = device;
    IF new_token IS NULL THEN
        DELETE FROM devices.peer_devices WHERE device_id = device AND registered_at <= at;
    ELSE
        INSERT INTO devices.peer_devices AS d VALUES (device, new_token, at, new_metadata)
        ON CONFLICT (device_id) DO UPDATE SET token = new_token, registered_at = at, metadata = new_metadata
        WHERE d.registered_at < at;
    END IF;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    IF old_token IS NOT NULL AND old_token IS DISTINCT FROM new_token THEN
        DELETE FROM devices.peer_tokens WHERE token = old_token;
        PERFORM trial.find_holder(old_token);
    END IF;
    IF new_token IS NOT NULL AND NOT EXISTS (SELECT FROM devices.peer_tokens WHERE (token, device_id) = (new_token, device)) THEN
        PERFORM trial.find_holder(new_token);
    END IF;
END $$;

CREATE FUNCTION trial.find_holder(moved text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO devices.peer_tokens
    SELECT token, device_id FROM devices.peer_devices WHERE token = moved ORDER BY registered_at DESC LIMIT 1
    ON CONFLICT (token) DO UPDATE SET device_id = excluded.device_id;
END $$;
