-- Each pipeline's write budget, as a debt of rows that time pays off. A pipeline that never had a
-- budget has no row.
CREATE TABLE windrow.budgets (
    pipeline text PRIMARY KEY,
    setting bigint NOT NULL DEFAULT 0, -- `write_budget`, at the latest start
    rows_per_second bigint NOT NULL DEFAULT 0 CHECK (rows_per_second >= 0), -- 0 is no limit
    owed_rows float8 NOT NULL DEFAULT 0,
    as_of timestamptz NOT NULL DEFAULT clock_timestamp()
) WITH (fillfactor = 20);

-- Does what wr_ledger_visit does. A negative setting or rate is no change.
CREATE FUNCTION windrow.pace(pipeline_name text, new_setting bigint, new_rate bigint, wanted_rows bigint,
                             credit_ms bigint, horizon_ms bigint, OUT rate bigint, OUT wait_ms bigint)
LANGUAGE plpgsql SET lock_timeout = '5s' AS $$
DECLARE
    budget windrow.budgets;
    moment timestamptz;
    owed float8;
BEGIN
    wait_ms := 0;
    IF greatest(new_setting, new_rate) > 0 THEN
        INSERT INTO windrow.budgets (pipeline) VALUES (pipeline_name) ON CONFLICT DO NOTHING;
    END IF;
    rate := coalesce((SELECT rows_per_second FROM windrow.budgets WHERE pipeline = pipeline_name), 0);
    IF new_setting < 0 AND new_rate < 0 THEN
        IF wanted_rows = 0 OR rate = 0 THEN RETURN; END IF;
        -- A debt that a crash of the server forgets is not worth a wait for the disk.
        SET LOCAL synchronous_commit = off;
    END IF;

    SELECT * INTO budget FROM windrow.budgets WHERE pipeline = pipeline_name FOR UPDATE;
    IF NOT FOUND THEN RETURN; END IF;
    moment := clock_timestamp();
    rate := budget.rows_per_second;
    owed := greatest(budget.owed_rows - greatest(extract(epoch FROM moment - budget.as_of), 0) * rate,
                     -credit_ms * rate / 1000.0);
    IF new_setting >= 0 AND new_setting <> budget.setting THEN
        budget.setting := new_setting;
        rate := new_setting;
    END IF;
    IF new_rate >= 0 THEN rate := new_rate; END IF;
    IF rate < budget.rows_per_second THEN owed := owed * rate / budget.rows_per_second; END IF;
    IF rate > 0 THEN
        wait_ms := ceil(greatest(owed, 0) * 1000 / rate);
        IF wait_ms <= horizon_ms THEN owed := owed + wanted_rows; END IF;
    END IF;
    UPDATE windrow.budgets
    SET (setting, rows_per_second, owed_rows, as_of) = (budget.setting, rate, owed, moment)
    WHERE pipeline = pipeline_name;
END $$;
