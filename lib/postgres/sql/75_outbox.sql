-- A partition commits one flush at a time, so its messages' places ascend in the order emitted.
CREATE TABLE windrow.outbox (
    pipeline text COLLATE "C",
    destination text COLLATE "C",
    place bigint GENERATED ALWAYS AS IDENTITY,
    id text NOT NULL,
    key bytea,
    value bytea,
    topic text NOT NULL, -- of the record that emitted it
    partition integer NOT NULL,
    "offset" bigint NOT NULL,
    stored_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (pipeline, destination, place)
);

-- A lease only spares duplicates. Two relays at once would each send in order, from the first unsent.
CREATE UNLOGGED TABLE windrow.outbox_leases (
    pipeline text,
    destination text,
    expires_at timestamptz NOT NULL,
    PRIMARY KEY (pipeline, destination)
);

-- `ordinal` counts a record's messages, or with `sequence` a hook's.
CREATE TYPE windrow.new_message AS (destination text, id text, key bytea, value bytea, "offset" bigint,
                                    sequence bigint, ordinal bigint);

-- An id follows from the message's origin and content, so a database that goes back in time makes it again.
CREATE FUNCTION windrow.add_messages(pipeline_name text, topic_name text, partition_number bigint,
                                     given windrow.new_message[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO windrow.outbox (pipeline, destination, id, key, value, topic, partition, "offset")
    SELECT pipeline_name, destination,
           coalesce(nullif(id, ''), left(encode(sha256(
               convert_to(concat_ws(' ', pipeline_name, topic_name, partition_number, "offset", sequence, ordinal,
                                    destination, length(key), ''), 'UTF8')
               || coalesce(key, '') || coalesce(value, '')), 'hex'), 32)),
           key, value, topic_name, partition_number, "offset"
    FROM unnest(given);
END $$;

-- Each topic that has messages waiting. It leases those that are neither `busy` nor another relay's.
CREATE FUNCTION windrow.lease_outbox(pipeline_name text, busy text[])
RETURNS TABLE (topic_name text, first_place bigint, last_place bigint, is_leased boolean)
LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET lock_timeout = '1s' AS $$
BEGIN
    topic_name := '';
    LOOP
        SELECT destination, place INTO topic_name, first_place FROM windrow.outbox
        WHERE pipeline = pipeline_name AND destination > topic_name ORDER BY destination, place LIMIT 1;
        EXIT WHEN NOT FOUND;
        SELECT coalesce(max(place), 0) INTO last_place FROM windrow.outbox
        WHERE pipeline = pipeline_name AND destination = topic_name;
        INSERT INTO windrow.outbox_leases AS held
        SELECT pipeline_name, topic_name, now() + interval '5 seconds' WHERE topic_name <> ALL (busy)
        ON CONFLICT (pipeline, destination) DO UPDATE SET expires_at = excluded.expires_at
        WHERE held.expires_at NOT BETWEEN now() AND excluded.expires_at + interval '5 seconds';
        is_leased := FOUND;
        RETURN NEXT;
    END LOOP;
END $$;

-- The oldest messages: at least one, and about a megabyte.
CREATE FUNCTION windrow.read_outbox(pipeline_name text, topic_name text, most bigint)
RETURNS TABLE (place bigint, id text, key bytea, value bytea)
LANGUAGE sql STABLE SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
    SELECT place, id, key, value
    FROM (SELECT *, sum(coalesce(length(key), 0) + coalesce(length(value), 0))
                    OVER (ORDER BY place ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS bytes_before
          FROM (SELECT * FROM windrow.outbox WHERE pipeline = pipeline_name AND destination = topic_name
                ORDER BY place LIMIT most) AS oldest) AS measured
    WHERE coalesce(bytes_before, 0) < 1048576 ORDER BY place
$$;

-- Removes the messages that are `settled`; those `too_large` among them become dead letters.
CREATE FUNCTION windrow.settle_outbox(pipeline_name text, topic_name text, settled bigint[], too_large bigint[])
RETURNS void LANGUAGE plpgsql SET enable_seqscan = off SET jit = off SET lock_timeout = '1s'
SET plan_cache_mode = force_custom_plan AS $$
BEGIN
    -- If a crash takes this back, the messages are only sent again.
    SET LOCAL synchronous_commit = off;
    INSERT INTO windrow.outputs SELECT pipeline_name, 'topic', topic_name WHERE cardinality(settled) > 0
    ON CONFLICT DO NOTHING;
    DELETE FROM windrow.outbox_leases WHERE (pipeline, destination) = (pipeline_name, topic_name);
    WITH removed AS (DELETE FROM windrow.outbox
                     WHERE pipeline = pipeline_name AND destination = topic_name AND place = ANY (settled) RETURNING *)
    INSERT INTO windrow.dead_letters (pipeline, topic, partition, "offset", reason, payload, key)
    SELECT pipeline, topic, partition, "offset",
           format('the message %s is too large for the topic %s, or for kafka.message.max.bytes', id, destination),
           coalesce(value, ''), coalesce(key, '')
    FROM removed WHERE place = ANY (too_large);
END $$;
