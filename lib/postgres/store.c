#include "postgres/store.h"

#include "postgres/budget.h"
#include "postgres/commit.h"
#include "postgres/outputs.h"
#include "postgres/schema.h"
#include "postgres/tables.h"

#include <stdlib.h>

static wr_status prepare(wr_store *store, const wr_config *pipeline, wr_error *error) {
    wr_pg *pg = wr_pg_of(store);
    WR_TRY(wr_pg_enter(pg, error));
    WR_TRY(wr_pg_migrate(pg));

    WR_SCOPED_BUFFER topics = {0};
    wr_wire_array(&topics, WR_PG_TEXT, pipeline->topics.count);
    for (size_t i = 0; i < pipeline->topics.count; i++)
        wr_wire_bytes(&topics, wr_str(pipeline->topics.items[i]));
    WR_SCOPED_BUFFER sizes = {0};
    WR_SCOPED_BUFFER retentions = {0};
    wr_wire_array(&sizes, WR_PG_INT8, pipeline->windows.count);
    wr_wire_array(&retentions, WR_PG_INT8, pipeline->windows.count);
    for (size_t i = 0; i < pipeline->windows.count; i++) {
        wr_wire_int8(&sizes, pipeline->windows.ms[i]);
        wr_wire_int8(&retentions, wr_config_retention_ms(pipeline, pipeline->windows.ms[i]));
    }
    wr_statement record = {.sql = "SELECT windrow.register_pipeline($1, $2, $3, $4)"};
    wr_bind_text(&record, pipeline->pipeline);
    wr_bind_array(&record, &topics);
    wr_bind_array(&record, &sizes);
    wr_bind_array(&record, &retentions);
    return wr_pg_commit(pg, &record, NULL);
}

static wr_status claim_partition(wr_store *store, const wr_claim *claim, int32_t topic_partitions,
                                 wr_checkpoint *out, wr_error *error) {
    wr_pg *pg = wr_pg_of(store);
    *out = (wr_checkpoint){0};
    WR_TRY(wr_pg_enter(pg, error));
    wr_statement take = {.sql = "SELECT windrow.claim($1, $2, $3, $4, $5)"};
    wr_bind_claim(&take, claim);
    wr_bind_int8(&take, topic_partitions);
    WR_TRY(wr_pg_commit(pg, &take, NULL));

    /* Apart from the claim, so that the row is not locked while a large snapshot travels. If a rival
     * claims in between, this claim's first write finds it void. */
    WR_PG_RESULT rows = NULL;
    wr_statement load = {.sql =
                             "SELECT sequence, snapshot, EXISTS (SELECT FROM windrow.checkpoints WHERE "
                             "pipeline = $1 AND sequence > 0), " WR_PG_POSITION
                             " FROM windrow.checkpoints WHERE (pipeline, topic, partition) = ($1, $2, $3)"};
    wr_bind_assignment(&load, &claim->assignment);
    WR_TRY(wr_pg_read(pg, &load, &rows));
    if (PQntuples(rows) == 0) return wr_fail(error, WR_RETRY, "the checkpoint vanished as it was claimed");
    out->sequence = wr_pg_integer(rows, 0, 0);
    wr_buffer_append(&out->snapshot, PQgetvalue(rows, 0, 1), (size_t)PQgetlength(rows, 0, 1));
    out->pipeline_has_commits = wr_pg_integer(rows, 0, 2);
    out->position = wr_pg_position(rows, 0, 3);
    return out->snapshot.failed ? wr_fail_no_memory(error) : WR_OK;
}

static wr_status touch(wr_store *store, wr_touch *touches, size_t count, wr_error *error) {
    wr_pg *pg = wr_pg_of(store);
    if (count == 0) return WR_OK;
    WR_TRY(wr_pg_enter(pg, error));
    WR_SCOPED_BUFFER array = {0};
    wr_wire_array(&array, WR_PG_OWN_TYPE, count);
    for (const wr_touch *each = touches; each < touches + count; each++) {
        size_t record = wr_wire_open_record(&array, 5);
        wr_wire_member(&array, WR_PG_TEXT, wr_str(each->claim.assignment.topic));
        wr_wire_int8_member(&array, each->claim.assignment.partition);
        wr_wire_member(&array, WR_PG_UUID, wr_span(each->claim.owner, sizeof each->claim.owner));
        wr_wire_int8_member(&array, each->sequence);
        wr_wire_int8_member(&array, each->watermark_ms);
        wr_wire_close(&array, record);
    }
    WR_PG_RESULT held = NULL;
    wr_statement update = {.sql = "SELECT * FROM windrow.touch_all($1, $2)"};
    wr_bind_text(&update, touches->claim.assignment.pipeline);
    wr_bind_array(&update, &array);
    WR_TRY(wr_pg_commit(pg, &update, &held));
    for (size_t i = 0; i < count; i++) touches[i].voided = true;
    for (int row = 0; row < PQntuples(held); row++) touches[wr_pg_integer(held, row, 0) - 1].voided = false;
    return WR_OK;
}

static wr_status progress(wr_store *store, const char *pipeline, wr_progress *partitions, size_t count,
                          wr_error *error) {
    wr_pg *pg = wr_pg_of(store);
    WR_TRY(wr_pg_enter(pg, error));
    WR_SCOPED_BUFFER topics = {0};
    WR_SCOPED_BUFFER numbers = {0};
    wr_wire_array(&topics, WR_PG_TEXT, count);
    wr_wire_array(&numbers, WR_PG_INT8, count);
    for (size_t i = 0; i < count; i++) {
        wr_wire_bytes(&topics, wr_str(partitions[i].topic));
        wr_wire_int8(&numbers, partitions[i].partition);
    }
    WR_PG_RESULT rows = NULL;
    wr_statement find = {
        .sql = "SELECT coalesce(sequence, 0), coalesce(next_offset, -1) "
               "FROM unnest($2::text[], $3::bigint[]) WITH ORDINALITY AS asked (topic, partition, place) "
               "LEFT JOIN windrow.checkpoints c "
               "ON (c.pipeline, c.topic, c.partition) = ($1, asked.topic, asked.partition) ORDER BY place"};
    wr_bind_text(&find, pipeline);
    wr_bind_array(&find, &topics);
    wr_bind_array(&find, &numbers);
    WR_TRY(wr_pg_read(pg, &find, &rows));
    for (int row = 0; row < PQntuples(rows); row++) {
        partitions[row].sequence = wr_pg_integer(rows, row, 0);
        partitions[row].next_offset = wr_pg_integer(rows, row, 1);
    }
    return WR_OK;
}

#define UPKEEP_ARGUMENTS "$1, windrow.from_ms($2), $3 * interval '1 millisecond'"

static wr_status maintain(wr_store *store, const wr_config *pipeline, int64_t now_ms, bool *more,
                          wr_error *error) {
    enum { INTERVALS_TO_SETTLE = 3 };
    wr_pg *pg = wr_pg_of(store);
    *more = false;
    WR_TRY(wr_pg_enter(pg, error));
    WR_PG_RESULT answer = NULL;
    wr_statement end_stalled = {.sql = "SELECT windrow.end_stalled_writers($1)"};
    wr_bind_int8(&end_stalled, pg->config->store_timeout_ms);
    WR_TRY(wr_pg_read(pg, &end_stalled, &answer));
    if (PQntuples(answer) > 0)
        wr_log(&pg->config->logger, WR_LOG_WARNING,
               "ended the session of a stalled writer that blocked others");

    wr_statement step = {.sql = "SELECT windrow.next_chore(" UPKEEP_ARGUMENTS ", true) IS NOT NULL"};
    wr_bind_text(&step, pipeline->pipeline);
    wr_bind_int8(&step, now_ms);
    wr_bind_int8(&step, INTERVALS_TO_SETTLE * pipeline->maintenance_interval_ms);
    WR_TRY(wr_pg_read(pg, &step, &answer));
    if (!wr_pg_integer(answer, 0, 0)) return WR_OK;

    step.sql = "SELECT windrow.maintain(" UPKEEP_ARGUMENTS ")";
    WR_TRY(wr_pg_commit(pg, &step, &answer));
    *more = wr_pg_integer(answer, 0, 0);
    return WR_OK;
}

static void destroy(wr_store *store) {
    if (!store) return;
    PQfinish(wr_pg_of(store)->link);
    free(store);
}

wr_status wr_postgres_store_create(wr_store **out, const wr_config *config, int cancel_fd, wr_error *error) {
    static const wr_store_ops ops = {.prepare = prepare,
                                     .claim = claim_partition,
                                     .commit = wr_postgres_commit,
                                     .touch = touch,
                                     .progress = progress,
                                     .maintain = maintain,
                                     .destroy = destroy,
                                     .prepare_outputs = wr_postgres_prepare_outputs,
                                     .note_outputs = wr_postgres_note_outputs,
                                     .pace = wr_postgres_pace};
    *out = NULL;
    WR_TRY(wr_pg_check_conninfo(config->postgres, error));
    wr_pg *pg = malloc(sizeof *pg);
    if (!pg) return wr_fail_no_memory(error);
    *pg = (wr_pg){.store = {.ops = &ops}, .config = config, .cancel_fd = cancel_fd};
    *out = &pg->store;
    return WR_OK;
}
