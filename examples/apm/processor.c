#include "apm/processor.h"

#include "apm.pb-c.h"
#include "apm/settings.h"
#include "common/apps.h"
#include "embedded.h"

#include <stdlib.h>

typedef Windrow__Apm__Payload payload;
typedef Windrow__Apm__Transaction transaction;

/* An action and an error class are part of an incident's key, which must fit an index. */
enum { MAX_ACTION_BYTES = 1024, MAX_ERROR_CLASS_BYTES = 256, KEPT_MESSAGE_BYTES = 1000 };
#define MAX_DURATION_MS 1e12

#define SETUP_HASH TABLES_SQL_HASH JUDGE_SQL_HASH

/* A start that finds this very SQL in place takes no lock on a table, and needs no right to create. */
static const char setup_sql[] =
    "DO $setup$ BEGIN"
    " IF obj_description(to_regclass('apm.actions'), 'pg_class') IS DISTINCT FROM '" SETUP_HASH "' THEN"
    "  EXECUTE $embedded$" TABLES_SQL JUDGE_SQL "$embedded$;"
    "  COMMENT ON VIEW apm.actions IS '" SETUP_HASH "';"
    " END IF; END $setup$";

static const wr_column incident_columns[] = {
    {"pipeline", WR_TEXT, WR_KEY},  {"app", WR_TEXT, WR_KEY},
    {"action", WR_TEXT, WR_KEY},    {"error_class", WR_TEXT, WR_KEY},
    {"count", WR_INTEGER, WR_ADD},  {"first_seen", WR_TIME, WR_MIN},
    {"last_seen", WR_TIME, WR_MAX}, {"last_message", WR_TEXT, WR_LATEST},
};
enum { INCIDENT_COLUMNS = sizeof incident_columns / sizeof *incident_columns };
static const wr_table incidents = {
    .schema = "apm", .name = "incidents", .columns = incident_columns, .column_count = INCIDENT_COLUMNS};

/* A message often quotes binary data, which must not keep its error from counting. */
static wr_text shortened(wr_text message) {
    if (message.size > KEPT_MESSAGE_BYTES) message.size = KEPT_MESSAGE_BYTES;
    return wr_valid_prefix(message);
}

static wr_status note_incident(wr_partition *out, const apm *shared, wr_text app, const transaction *failed,
                               int64_t time_ms) {
    const wr_datum row[INCIDENT_COLUMNS] = {
        wr_string(shared->pipeline),
        wr_string(app),
        wr_string(wr_bytes(failed->action)),
        wr_string(wr_bytes(failed->error_class)),
        wr_integer(1),
        wr_time_us(time_ms * 1000),
        wr_time_us(time_ms * 1000),
        failed->error_message.len > 0 ? wr_string(shortened(wr_bytes(failed->error_message))) : wr_null(),
    };
    return wr_upsert(out, 0, row, INCIDENT_COLUMNS);
}

static wr_status validate(wr_partition *out, const transaction *it) {
    if (it->action.len == 0 || it->action.len > MAX_ACTION_BYTES)
        return wr_reject(out, "a transaction's action must have 1 to %d bytes", MAX_ACTION_BYTES);
    if (it->error_class.len > MAX_ERROR_CLASS_BYTES)
        return wr_reject(out, "an error class is over %d bytes", MAX_ERROR_CLASS_BYTES);
    if (it->error_message.len > 0 && it->error_class.len == 0)
        return wr_reject(out, "a transaction has an error message but no error class");
    if (!(it->duration_ms >= 0 && it->duration_ms <= MAX_DURATION_MS))
        return wr_reject(out, "the duration %g ms is not between 0 and %g", it->duration_ms, MAX_DURATION_MS);
    return WR_OK;
}

static wr_status count_transaction(wr_partition *out, const apm *shared, const wr_record *record,
                                   const app_settings *settings, const transaction *it) {
    if (is_ignored(settings, wr_bytes(it->action))) {
        wr_ignore(out);
        return WR_OK;
    }
    int64_t time_ms = it->time_ms ? it->time_ms : record->timestamp_ms;
    const wr_tag action = {wr_str("action"), wr_bytes(it->action)};
    wr_status status = validate(out, it);
    if (status == WR_OK) status = wr_set_time(out, time_ms, WR_MILLISECONDS);
    /* The number of durations is the throughput. */
    if (status == WR_OK) status = wr_observe(out, wr_str("duration_ms"), &action, 1, it->duration_ms);
    if (status == WR_OK && it->duration_ms > settings->slow_ms)
        status = wr_count(out, wr_str("slow"), &action, 1, 1);
    if (status == WR_OK && it->user.len > 0)
        status = wr_distinct(out, wr_str("users"), &action, 1, wr_bytes(it->user));
    if (status != WR_OK || it->error_class.len == 0) return status;
    status = wr_count(out, wr_str("errors"), &action, 1, 1);
    return status == WR_OK ? note_incident(out, shared, record->key, it, time_ms) : status;
}

/* The dead letter is a payload of its own, so that it can be mended and sent again. */
static wr_status end_bad_transaction(wr_partition *out, transaction *bad) {
    payload alone = WINDROW__APM__PAYLOAD__INIT;
    alone.transactions = &bad;
    alone.n_transactions = 1;
    uint8_t *bytes = malloc(windrow__apm__payload__get_packed_size(&alone));
    if (!bytes) return WR_NO_MEMORY;
    wr_status status = wr_end_part(out, wr_span(bytes, windrow__apm__payload__pack(&alone, bytes)));
    free(bytes);
    return status;
}

static wr_status count_payload(wr_partition *out, const wr_record *record, void *user) {
    const apm *shared = user;
    if (!is_app_id(record->key))
        return wr_reject(out, "the record's key is not an app id: 1 to %d letters, digits, '.', '_' and '-'",
                         MAX_APP_ID_BYTES);
    const app_settings *settings;
    const payload *given;
    wr_status status = look_up_settings(out, shared->settings, record->key, &settings);
    if (status == WR_OK) status = wr_unpack(out, record, &windrow__apm__payload__descriptor, &given);
    if (status != WR_OK) return status;
    /* Unknown fields alone are what another kind of message decodes to. */
    if (given->n_transactions == 0 && given->base.n_unknown_fields > 0)
        return wr_reject(out, "not a windrow.apm.Payload: it has fields, but no transaction");

    for (size_t i = 0; i < given->n_transactions && status == WR_OK; i++) {
        status = count_transaction(out, shared, record, settings, given->transactions[i]);
        if (status == WR_OK)
            status = wr_end_part(out, record->value);
        else if (status == WR_BAD_RECORD)
            status = end_bad_transaction(out, given->transactions[i]);
    }
    return status;
}

static wr_status judge(wr_transaction *flush, void *user) {
    apm *shared = user;
    return judge_alerts(flush, &shared->alerts);
}

wr_processor apm_processor(apm *shared) {
    return (wr_processor){.version = WR_PROCESSOR_VERSION,
                          .user = shared,
                          .record = count_payload,
                          .setup_sql = setup_sql,
                          .tables = &incidents,
                          .table_count = 1,
                          .emits = true,
                          .in_transaction = judge};
}
