#include "postgres/budget.h"

#include "postgres/connection.h"

wr_status wr_postgres_pace(wr_store *store, const char *pipeline, wr_pace *pace, wr_error *error) {
    wr_pg *pg = wr_pg_of(store);
    WR_TRY(wr_pg_enter(pg, error));
    wr_statement visit = {.sql = "SELECT * FROM windrow.pace($1, $2, $3, $4, $5, $6)"};
    wr_bind_text(&visit, pipeline);
    wr_bind_int8(&visit, pace->setting);
    wr_bind_int8(&visit, pace->new_rate);
    wr_bind_int8(&visit, pace->rows);
    wr_bind_int8(&visit, WR_CREDIT_MS);
    wr_bind_int8(&visit, pace->is_written ? INT64_MAX : WR_HORIZON_MS);
    WR_PG_RESULT answer = NULL;
    WR_TRY(wr_pg_commit(pg, &visit, &answer));
    pace->rate = wr_pg_integer(answer, 0, 0);
    pace->wait_ms = wr_pg_integer(answer, 0, 1);
    return WR_OK;
}
