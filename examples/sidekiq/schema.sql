-- What the bridge must still know when Redis has forgotten everything.
SET LOCAL client_min_messages = warning;
SELECT pg_advisory_xact_lock(hashtext('windrow_sidekiq'));
CREATE SCHEMA IF NOT EXISTS windrow_sidekiq;

-- `queues` maps each queue that has unfinished jobs to some of: `queued`, the offset of its first job still
-- queued; `scheduled`, the least offset of its scheduled jobs that have not run; `due_ms` and `due_jid`, the first
-- of those by time and then by jid.
CREATE TABLE IF NOT EXISTS windrow_sidekiq.notes (
    pipeline text,
    topic text,
    partition integer,
    next_offset bigint NOT NULL,
    queues jsonb NOT NULL,
    noted_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (pipeline, topic, partition)
);

-- A log of the last day's ids, packed as in ids.h.
CREATE TABLE IF NOT EXISTS windrow_sidekiq.ids (
    pipeline text,
    number bigint,
    ids bytea NOT NULL,
    added_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (pipeline, number)
);
ALTER TABLE windrow_sidekiq.ids ALTER ids SET STORAGE EXTERNAL; -- hashes do not compress

CREATE TABLE IF NOT EXISTS windrow_sidekiq.dead_letters (
    pipeline text,
    topic text,
    partition integer,
    "offset" bigint,
    reason text NOT NULL,
    key bytea,
    payload bytea,
    stored_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (pipeline, topic, partition, "offset")
);
