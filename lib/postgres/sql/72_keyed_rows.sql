-- Flushes that upsert in the order of the tables' ids, and then of the key, cannot deadlock. Any other has its
-- tables to itself. `written` is in the order of writing. Every wait here and after is short, so that a locked
-- table gives the writer back.
CREATE FUNCTION windrow.lock_tables(written regclass[], alone boolean, row_count bigint, patience_ms bigint)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    relations CONSTANT regclass[] := ARRAY(SELECT unnest(written) ORDER BY 1);
    each regclass;
BEGIN
    PERFORM set_config('lock_timeout', least(patience_ms, 100)::text, true);
    FOREACH each IN ARRAY relations LOOP
        EXECUTE format('LOCK TABLE %s IN ROW EXCLUSIVE MODE', each);
    END LOOP;
    -- Only another flush is waited for here.
    SET LOCAL lock_timeout = '1s';
    FOREACH each IN ARRAY relations LOOP
        IF alone OR written <> relations THEN
            PERFORM pg_advisory_xact_lock(hashtext('windrow.table'), each::oid::integer);
            DELETE FROM windrow.tombstones WHERE ctid = ANY (ARRAY(
                SELECT ctid FROM windrow.tombstones WHERE relation = each AND expires_at < now()
                ORDER BY expires_at LIMIT 1000 + row_count));
        ELSE
            PERFORM pg_advisory_xact_lock_shared(hashtext('windrow.table'), each::oid::integer);
        END IF;
    END LOOP;
    PERFORM set_config('lock_timeout', patience_ms::text, true);
    SET CONSTRAINTS ALL DEFERRED;
END $$;

-- One statement's rows. Tied rows share a group; groups count from 1, and ascend within a step.
CREATE TYPE windrow.rows_step AS (relation text, action text, source text, statement text, starts bigint[],
                                  groups bigint[], offsets bigint[]);

-- Tries all groups at once. After a refusal it narrows down to the one at fault, and widens again from there.
-- If it `may_put_off`, it returns those groups whose refusal a later row could lift, and makes no letter of them.
CREATE FUNCTION windrow.write_rows(pipeline_name text, topic_name text, partition_number bigint,
                                   steps windrow.rows_step[], group_count bigint, may_put_off boolean, p1 boolean[],
                                   p2 bigint[], p3 float8[], p4 text[], p5 bytea[], p6 timestamptz[], p7 uuid[],
                                   p8 numeric[], OUT letters bigint, OUT put_off bytea)
LANGUAGE plpgsql SET jit = off AS $$
DECLARE
    step windrow.rows_step;
    done bigint := 0;
    span bigint := group_count;
    low integer;
    high integer;
    reasons text[] := array_fill(NULL::text, ARRAY[group_count::integer]);
    any_refused boolean := false;
    culprit text;
    made bigint;
BEGIN
    letters := 0;
    put_off := decode(repeat('00', group_count::integer), 'hex'); -- a byte for each group
    WHILE done < group_count LOOP
        BEGIN
            FOREACH step IN ARRAY steps LOOP
                low := width_bucket(done, step.groups) + 1;
                high := width_bucket(done + span, step.groups);
                CONTINUE WHEN low > high;
                EXECUTE step.statement USING p1, p2, p3, p4, p5, p6, p7, p8, step.starts, low, high;
            END LOOP;
            -- At the commit, nobody could tell which row a constraint refuses.
            SET CONSTRAINTS ALL IMMEDIATE;
            SET CONSTRAINTS ALL DEFERRED;
            done := done + span;
            span := least(span * 2, group_count - done);
        EXCEPTION WHEN OTHERS OR assert_failure THEN
            -- These classes say nothing against the row. A policy shares its code with a missing grant.
            IF SQLSTATE ~ '^(08|0A|25|28|3[DF]|4[02]|5[3578]|72|F0|HV|XX)'
               AND SQLERRM NOT LIKE 'new row violates row-level security policy%' THEN
                RAISE;
            ELSIF span > 1 THEN
                span := (span + 3) / 4;
            ELSIF may_put_off AND SQLSTATE IN ('23001', '23503', '23505', '23P01', 'P0001') THEN
                put_off := set_byte(put_off, done::integer, 1);
                done := done + 1;
            ELSE
                done := done + 1;
                any_refused := true;
                GET STACKED DIAGNOSTICS culprit = TABLE_NAME; -- a deferred constraint fails after the last step
                reasons[done] := format('the table %s refused this row, or one tied to it: %s (SQLSTATE %s)',
                                        coalesce(nullif(culprit, ''), step.relation), left(SQLERRM, 1000), SQLSTATE);
            END IF;
        END;
    END LOOP;

    FOREACH step IN ARRAY CASE WHEN any_refused THEN steps ELSE '{}' END LOOP
        EXECUTE format('INSERT INTO windrow.dead_letters '
                       '(pipeline, topic, partition, "offset", reason, payload, key, record_time) '
                       'SELECT $12, $13, $14, ($15).offsets[wr_place], $16[($15).groups[wr_place]], '
                       'convert_to(jsonb_build_object(''table'', ($15).relation, ($15).action, '
                       'to_jsonb(given.*) - ''{wr_place,wr_key,wr_latest,wr_first}''::text[])::text, ''UTF8''), '
                       ''''', windrow.stamp_time(wr_latest) '
                       'FROM (SELECT *, row_number() OVER () AS wr_place FROM (%s) AS listed) AS given '
                       'WHERE $16[($15).groups[wr_place]] IS NOT NULL', step.source)
        USING p1, p2, p3, p4, p5, p6, p7, p8, step.starts, 1, cardinality(step.groups), pipeline_name, topic_name,
              partition_number, step, reasons;
        GET DIAGNOSTICS made = ROW_COUNT;
        letters := letters + made;
    END LOOP;
END $$;

-- Names share 256 locks a pipeline, since the server's table of locks is small.
CREATE FUNCTION windrow.lock_names(pipeline_name text, names bytea[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    patience CONSTANT text := current_setting('lock_timeout');
    bucket integer;
BEGIN
    SET LOCAL lock_timeout = '1s';
    FOR bucket IN SELECT DISTINCT get_byte(sha256(name), 0) FROM unnest(names) AS name ORDER BY 1 LOOP
        PERFORM pg_advisory_xact_lock(hashtext('windrow.hook'), hashtext(pipeline_name) & ~255 | bucket);
    END LOOP;
    PERFORM set_config('lock_timeout', patience, true);
END $$;
