-- Times cross the wire as Unix milliseconds.
CREATE FUNCTION windrow.from_ms(ms bigint) RETURNS timestamptz LANGUAGE sql STABLE PARALLEL SAFE
RETURN timestamptz 'epoch' + ms * interval '1 millisecond';

CREATE FUNCTION windrow.to_ms(moment timestamptz) RETURNS bigint LANGUAGE sql STABLE PARALLEL SAFE
RETURN (extract(epoch FROM moment) * 1000)::bigint;

CREATE TABLE windrow.topics (
    pipeline text,
    topic text,
    partitions integer, -- null until one is claimed
    PRIMARY KEY (pipeline, topic)
);

CREATE TABLE windrow.window_sizes (
    pipeline text,
    window_size interval,
    retention interval, -- null is for ever
    in_use boolean NOT NULL,
    PRIMARY KEY (pipeline, window_size)
);

CREATE TABLE windrow.checkpoints (
    pipeline text,
    topic text,
    partition integer,
    owner uuid,
    claimed_by text, -- the application_name of the latest owner
    sequence bigint NOT NULL DEFAULT 0,
    next_offset bigint NOT NULL DEFAULT -1,
    last_offset bigint NOT NULL DEFAULT -1,
    last_fingerprint bigint NOT NULL DEFAULT 0,
    watermark timestamptz,
    committed_at timestamptz,
    snapshot bytea NOT NULL DEFAULT '',
    PRIMARY KEY (pipeline, topic, partition)
) WITH (fillfactor = 50);
-- A snapshot is written often and read once, so compressing it would only cost time.
ALTER TABLE windrow.checkpoints ALTER snapshot SET STORAGE EXTERNAL;

CREATE TABLE windrow.series (
    id uuid PRIMARY KEY,
    pipeline text NOT NULL,
    kind text NOT NULL,
    key text COLLATE "C" NOT NULL,
    name text COLLATE "C" NOT NULL,
    tags jsonb NOT NULL
);
CREATE INDEX ON windrow.series (name, key);

-- A shelf is the partition of window_rows that holds one span of time of one pipeline and window size.
-- A window with no such shelf goes to shelf 0, so a flush never needs a new table.
CREATE TABLE windrow.shelves (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    pipeline text NOT NULL,
    window_size interval NOT NULL,
    starts timestamptz NOT NULL,
    ends timestamptz NOT NULL
);

CREATE FUNCTION windrow.first_window_id(shelf integer) RETURNS bigint LANGUAGE sql IMMUTABLE
RETURN shelf::bigint << 36;

CREATE TABLE windrow.windows (
    id bigint GENERATED ALWAYS AS (windrow.first_window_id(shelf) + number) STORED PRIMARY KEY,
    number bigint GENERATED ALWAYS AS IDENTITY,
    shelf integer NOT NULL,
    pipeline text NOT NULL,
    window_size interval NOT NULL,
    window_start timestamptz NOT NULL,
    UNIQUE (pipeline, window_start, window_size)
);

-- Only ever appended to by flushes, and with no unique index, so that no writer waits for another.
CREATE TABLE windrow.window_rows (
    window_id bigint NOT NULL,
    series_id uuid NOT NULL,
    count float8 NOT NULL,
    whole bigint, -- the sum is whole + fraction + wide, each null when it has no part in it
    fraction float8,
    min float8,
    max float8,
    last float8,
    last_time_ns bigint,
    last_offset bigint,
    wide numeric,
    sketch bytea
) PARTITION BY RANGE (window_id);
ALTER TABLE windrow.window_rows ALTER sketch SET STORAGE EXTERNAL;
-- Few entries are equal, so looking for them before each page split would only cost time.
CREATE INDEX ON windrow.window_rows (window_id, series_id) WITH (deduplicate_items = off);
CREATE TABLE windrow.window_rows_0 PARTITION OF windrow.window_rows
FOR VALUES FROM (0) TO (windrow.first_window_id(1));

-- One entry for each write to a window that compaction has yet to look at.
CREATE TABLE windrow.uncompacted (
    pipeline text NOT NULL,
    window_id bigint NOT NULL,
    settled_at timestamptz NOT NULL,
    resume_at uuid -- the series that a compaction under way has come to
);
CREATE INDEX ON windrow.uncompacted (pipeline, settled_at);
CREATE INDEX ON windrow.uncompacted (window_id);

CREATE TABLE windrow.dead_letters (
    pipeline text NOT NULL,
    topic text NOT NULL,
    partition integer NOT NULL,
    "offset" bigint NOT NULL,
    reason text NOT NULL,
    payload bytea NOT NULL,
    key bytea NOT NULL,
    record_time timestamptz,
    stored_at timestamptz NOT NULL DEFAULT now(),
    payload_kind text NOT NULL DEFAULT 'input' -- or 'keyed row', or 'message'
);

CREATE TABLE windrow.gaps (
    pipeline text NOT NULL,
    topic text NOT NULL,
    partition integer NOT NULL,
    from_offset bigint NOT NULL, -- where the checkpoint stood
    to_offset bigint NOT NULL,   -- where reading went on
    reason text NOT NULL,
    recorded_at timestamptz NOT NULL DEFAULT now()
);
