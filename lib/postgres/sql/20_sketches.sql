-- Reads and merges sketches. docs/sketches.md describes their bytes; a merge here gives the bytes that
-- lib/aggregate gives. The merges fix their own planner settings, because planning each time, or
-- compiling, would cost more than the work.

CREATE FUNCTION windrow.refuse_sketch(sketch bytea) RETURNS integer
LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
BEGIN
    RAISE invalid_parameter_value USING MESSAGE = format(
        'not a sketch that this version of windrow can read: it starts with "%s"',
        encode(substr(sketch, 1, 2), 'hex'));
END $$;

-- 1: a histogram; 2: a distinct count's list of members; 3: its bitmap.
CREATE FUNCTION windrow.sketch_form(sketch bytea) RETURNS integer
LANGUAGE sql STABLE PARALLEL SAFE AS $$
    SELECT CASE substr(sketch, 1, 2)
        WHEN '\x0101' THEN 1 WHEN '\x0102' THEN 2 WHEN '\x0103' THEN 3
        ELSE windrow.refuse_sketch(sketch) END
$$;

CREATE FUNCTION windrow.sketch_uint24(bytes bytea, at integer) RETURNS integer
LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$
    SELECT get_byte(bytes, at) * 65536 + get_byte(bytes, at + 1) * 256 + get_byte(bytes, at + 2)
$$;

-- The total weight of each bucket, in millionths, over at most 100 histograms. A page's lanes are
-- decimal digits with room for carries, so pages of one layout add up as single numbers.
CREATE FUNCTION windrow.histogram_buckets(histograms bytea[]) RETURNS TABLE (bucket integer, micros numeric)
LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$
    WITH pages AS (
        SELECT histogram, layout,
               generate_series(5, length(histogram) - 1, 3 + get_byte(histogram, 2) * get_byte(histogram, 3)) AS at
        FROM unnest(histograms) AS histogram, windrow.sketch_uint24(histogram, 2) AS layout
    ), sums AS (
        SELECT windrow.sketch_uint24(histogram, at) AS first, layout,
               sum(encode(substr(histogram, at + 4, (layout >> 16) * (layout >> 8 & 255)), 'hex')::numeric)::text
                   AS digits
        FROM pages GROUP BY 1, 2
    ), padded AS (
        SELECT first, layout, width, convert_to(lpad(digits, (layout >> 16) * width, '0'), 'SQL_ASCII') AS digits,
               generate_series(0, (layout >> 16) - 1) AS lane
        FROM sums, LATERAL (SELECT CASE layout >> 16 WHEN 1 THEN length(digits)
                                   ELSE 2 * (layout >> 8 & 255) END) AS lanes (width)
    )
    SELECT first + lane,
           sum(encode(substr(digits, lane * width + 1, width), 'escape')::numeric
               * CASE layout & 255 WHEN 0 THEN 1000000 ELSE 1 END) AS micros
    FROM padded
    WHERE ltrim(substr(digits, lane * width + 1, width), '0') <> ''
    GROUP BY 1
$$;

CREATE FUNCTION windrow.merge_histograms(histograms bytea[]) RETURNS bytea
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    buckets integer[];
    weights numeric[];
    heaviest numeric;
    unit numeric;
    lanes integer;
    lane_bytes integer;
BEGIN
    SELECT array_agg(bucket), array_agg(micros), max(micros),
           CASE WHEN bool_and(micros % 1000000 = 0) THEN 1000000 ELSE 1 END,
           CASE WHEN count(*) > 64 AND count(*) >= 2 * count(DISTINCT bucket / 32) THEN 32 ELSE 1 END
    INTO buckets, weights, heaviest, unit, lanes
    FROM windrow.histogram_buckets(histograms);
    lane_bytes := (length(div(heaviest, unit)::text) + 1) / 2 + (lanes > 1)::integer;

    RETURN '\x0101'::bytea || substr(int4send(lanes * 65536 + lane_bytes * 256 + 6 * (unit = 1)::integer), 2) || (
        SELECT string_agg(substr(int4send(first), 2) || decode(lpad(page::text, 2 * lanes * lane_bytes, '0'), 'hex'),
                          '' ORDER BY first)
        FROM (SELECT bucket - bucket % lanes AS first,
                     sum((div(micros, unit)::text || 'e' || (2 * lane_bytes * (lanes - 1 - bucket % lanes))::text)::numeric)
                         AS page
              FROM unnest(buckets, weights) AS merged (bucket, micros) GROUP BY 1) AS pages);
END $$;

-- The bitmap of a run of members: 31 levels of 4,096 bits.
CREATE FUNCTION windrow.members_bitmap(members bytea) RETURNS bit
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    words bigint[] := array_fill(0::bigint, ARRAY[1984], ARRAY[0]);
    word integer;
    bits bigint;
BEGIN
    FOR word, bits IN
        SELECT place / 64, bit_or(1::bigint << (63 - place % 64))
        FROM (SELECT windrow.sketch_uint24(members, generate_series) >> 7
              FROM generate_series(0, length(members) - 1, 8) OFFSET 0) AS places (place)
        GROUP BY 1
    LOOP
        words[word] := bits;
    END LOOP;
    RETURN (SELECT 'x' || encode(string_agg(int8send(w), ''), 'hex') FROM unnest(words) AS w)::varbit;
END $$;

CREATE FUNCTION windrow.merge_distinct_counts(sketches bytea[]) RETURNS bytea
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    members bytea;
    listed bytea;
    full_levels integer;
    bits varbit;
    bytes bytea;
    newly_full integer;
BEGIN
    SELECT string_agg(substr(sketch, 3), '') FILTER (WHERE get_byte(sketch, 1) = 2),
           max(get_byte(sketch, 2)) FILTER (WHERE get_byte(sketch, 1) = 3)
    INTO members, full_levels FROM unnest(sketches) AS sketch;

    IF full_levels IS NULL THEN
        SELECT string_agg(member, '' ORDER BY member) INTO listed
        FROM (SELECT DISTINCT substr(members, at, 8) FROM generate_series(1, length(members), 8) AS at LIMIT 129)
            AS few (member);
        IF length(listed) <= 128 * 8 THEN
            RETURN '\x0102'::bytea || listed;
        END IF;
        full_levels := 0;
    END IF;

    -- Levels that are full in any one bitmap need not be read in the others.
    SELECT bit_or(part) INTO bits FROM (
        SELECT ('x' || encode(substr(sketch, 4 + 512 * (full_levels - get_byte(sketch, 2))), 'hex'))::varbit::bit(126976)
        FROM unnest(sketches) AS sketch WHERE get_byte(sketch, 1) = 3
        UNION ALL
        SELECT windrow.members_bitmap(members) << (4096 * full_levels)) AS parts (part);

    bytes := rtrim(substr(varbit_send(bits), 5), '\x00');
    newly_full := (length(bytes) - length(ltrim(bytes, '\xff'))) / 512;
    RETURN set_byte('\x010300', 2, full_levels + newly_full) || substr(bytes, 512 * newly_full + 1);
END $$;

-- The aggregate's state is a sketch, or a pile of them that wait to be merged together: a zero byte, the
-- pile's height in one byte, the top sketch's length in three, that sketch, and the state beneath it.
CREATE FUNCTION windrow.merge_pile(pile bytea) RETURNS bytea
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    sketches bytea[];
    sketch bytea;
    at integer := 0;
    size integer;
    histograms integer := 0;
BEGIN
    WHILE get_byte(pile, at) = 0 LOOP
        size := windrow.sketch_uint24(pile, at + 2);
        sketches := sketches || substr(pile, at + 6, size);
        at := at + 5 + size;
    END LOOP;
    sketches := sketches || substr(pile, at + 1);
    FOREACH sketch IN ARRAY sketches LOOP
        histograms := histograms + (windrow.sketch_form(sketch) = 1)::integer;
    END LOOP;

    IF histograms = 0 THEN
        RETURN windrow.merge_distinct_counts(sketches);
    ELSIF histograms = cardinality(sketches) THEN
        RETURN windrow.merge_histograms(sketches);
    END IF;
    RAISE invalid_parameter_value USING MESSAGE = 'cannot merge a histogram with a distinct count',
        HINT = 'Filter or group by kind.';
END $$;

CREATE FUNCTION windrow.merge_step(state bytea, sketch bytea) RETURNS bytea
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE COST 1 AS $$
DECLARE
    height integer := CASE get_byte(state, 0) WHEN 0 THEN get_byte(state, 1) ELSE 1 END + 1;
BEGIN
    state := substr(int8send(height::bigint * 16777216 + length(sketch)), 4) || sketch || state;
    -- Each step copies the pile, so a large one is merged before it is 100 high.
    IF height = 100 OR (height >= 25 AND length(state) > 262144) THEN
        RETURN windrow.merge_pile(state);
    END IF;
    RETURN state;
END $$;

CREATE FUNCTION windrow.merge_final(state bytea) RETURNS bytea
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE COST 1 AS $$
BEGIN
    RETURN CASE substr(state, 1, 1) WHEN '\x00' THEN windrow.merge_pile(state) ELSE state END;
END $$;

-- With strict functions and no initial state, Postgres skips NULLs and takes the first sketch as the state
-- without calling anything, so the view pays next to nothing for counters and for series with one row.
CREATE AGGREGATE windrow.merge(sketch bytea) (
    SFUNC = windrow.merge_step, STYPE = bytea, FINALFUNC = windrow.merge_final, PARALLEL = SAFE);

-- Runs no query, so that a chart can afford it for every row: it finds the page, then the lane.
CREATE FUNCTION windrow.quantile(sketch bytea, q double precision) RETURNS double precision
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    lanes integer;
    lane_bytes integer;
    unit float8;
    nines numeric;
    running float8[] := '{}';
    total float8 := 0;
    passed float8;
    weight float8;
    page integer := 1;
    at integer;
    steps integer;
BEGIN
    IF q NOT BETWEEN 0 AND 1 THEN
        RAISE invalid_parameter_value USING MESSAGE = format('the rank %s is not between 0 and 1', q),
            HINT = 'The 95th percentile is 0.95.';
    END IF;
    IF windrow.sketch_form(sketch) <> 1 THEN
        RETURN NULL;
    END IF;
    sketch := substr(sketch, 3); -- also unpacks a compressed value, once
    lanes := get_byte(sketch, 0);
    lane_bytes := get_byte(sketch, 1);
    unit := 10::float8 ^ get_byte(sketch, 2);

    -- Casting out nines: what a page leaves when divided by 99..9 is the sum of its lanes.
    nines := repeat('99', lane_bytes + (lanes = 1)::integer);
    FOR start IN 7..length(sketch) BY 3 + lanes * lane_bytes LOOP
        total := total + (encode(substr(sketch, start, lanes * lane_bytes), 'hex')::numeric % nines)::float8;
        running := running || total;
    END LOOP;
    WHILE page < cardinality(running) AND (q = 1 OR running[page] / unit < q * (total / unit)) LOOP
        page := page + 1;
    END LOOP;

    at := 3 + (page - 1) * (3 + lanes * lane_bytes);
    passed := coalesce(running[page - 1], 0);
    FOR lane IN 0..lanes - 1 LOOP
        weight := encode(substr(sketch, at + 4 + lane * lane_bytes, lane_bytes), 'hex')::float8;
        CONTINUE WHEN weight = 0;
        steps := windrow.sketch_uint24(sketch, at) + lane - 131072;
        passed := passed + weight;
        EXIT WHEN q < 1 AND passed / unit >= q * (total / unit);
    END LOOP;
    IF steps = 0 THEN
        RETURN 0;
    END IF;
    -- Two factors, because a denormal's one power of two would underflow.
    RETURN sign(steps) * (64 + abs(steps) % 64) * 2::float8 ^ (abs(steps) / 64 - 1029) * 2::float8 ^ -64;
END $$;

CREATE FUNCTION windrow.distinct_count(sketch bytea) RETURNS bigint
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    form integer := windrow.sketch_form(sketch);
    full_levels integer;
    set_bits float8[];
    chances float8[];
    low float8 := 129;
    high float8 := 2 ^ 48;
    guess float8;
    slope float8;
BEGIN
    IF form < 3 THEN
        RETURN CASE form WHEN 2 THEN length(sketch) / 8 END;
    END IF;
    sketch := substr(sketch, 3); -- also unpacks a compressed value, once
    full_levels := get_byte(sketch, 0);
    FOR level IN 0..30 LOOP
        chances[level] := 2::float8 ^ -(12 + least(level + 1, 30));
        set_bits[level] := CASE WHEN level < full_levels THEN 4096
                           ELSE bit_count(substr(sketch, 2 + 512 * (level - full_levels), 512)) END;
    END LOOP;

    -- The likeliest count, by the same steps as in lib/aggregate/distinct.c.
    FOR step IN 1..32 LOOP
        guess := sqrt(low * high);
        slope := 0;
        FOR level IN 0..30 LOOP
            slope := slope + chances[level] * (set_bits[level] / (1 - exp(-least(guess * chances[level], 100))) - 4096);
        END LOOP;
        IF slope > 0 THEN low := guess; ELSE high := guess; END IF;
    END LOOP;
    RETURN low;
END $$;
