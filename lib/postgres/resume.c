#include "postgres/resume.h"

#include "postgres/schema.h"

wr_status wr_postgres_list_checkpoints(wr_store *store, const char *pipeline, wr_listed_checkpoint_fn visit,
                                       void *user, wr_error *error) {
    wr_pg *pg = wr_pg_of(store);
    int64_t version;
    WR_TRY(wr_pg_enter(pg, error));
    WR_TRY(wr_pg_schema_version(pg, &version));
    if (version == 0) return WR_OK;

    WR_PG_RESULT rows = NULL;
    wr_statement list = {.sql = "SELECT topic, partition, sequence, " WR_PG_POSITION
                                " FROM windrow.checkpoints WHERE pipeline = $1 ORDER BY topic, partition"};
    wr_bind_text(&list, pipeline);
    WR_TRY(wr_pg_read(pg, &list, &rows));
    for (int row = 0; row < PQntuples(rows); row++)
        visit(user, &(wr_listed_checkpoint){.topic = PQgetvalue(rows, row, 0),
                                            .partition = (int32_t)wr_pg_integer(rows, row, 1),
                                            .sequence = wr_pg_integer(rows, row, 2),
                                            .position = wr_pg_position(rows, row, 3)});
    return WR_OK;
}

wr_status wr_postgres_move_checkpoint(wr_store *store, const wr_assignment *partition, int64_t sequence,
                                      int64_t next_offset, const char *reason, bool *moved, wr_error *error) {
    wr_pg *pg = wr_pg_of(store);
    int64_t version;
    *moved = false;
    WR_TRY(wr_pg_enter(pg, error));
    WR_TRY(wr_pg_schema_version(pg, &version)); /* refuses a newer one */

    WR_PG_RESULT answer = NULL;
    wr_statement move = {.sql = "SELECT windrow.move_checkpoint($1, $2, $3, $4, $5, $6)"};
    wr_bind_assignment(&move, partition);
    wr_bind_int8(&move, sequence);
    wr_bind_int8(&move, next_offset);
    wr_bind_text(&move, reason);
    WR_TRY(wr_pg_commit(pg, &move, &answer));
    *moved = wr_pg_integer(answer, 0, 0);
    return WR_OK;
}
