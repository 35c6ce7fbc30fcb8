#include "apm/alerts.h"

#include "common/apps.h"
#include "common/program.h"
#include "job.pb-c.h"

#include <inttypes.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>

/* The JSON array of each [app, window start, window size] that a flush has rows for. */
typedef struct window_list {
    FILE *json;
    void *listed; /* a tsearch tree of the items */
    bool failed;
} window_list;

typedef struct emitter {
    wr_transaction *transaction;
    const alert_target *target;
    bool has_more;
} emitter;

static int compare_strings(const void *left, const void *right) {
    return strcmp(left, right);
}

static void list_window(void *user, const wr_row *row) {
    window_list *list = user;
    /* Each transaction has a duration, so the other kinds add nothing. An app id needs no escaping. */
    if (row->kind != WR_HISTOGRAM || !is_app_id(row->key)) return;
    char item[MAX_APP_ID_BYTES + 64];
    snprintf(item, sizeof item, "[\"%.*s\",%" PRId64 ",%" PRId64 "]", (int)row->key.size, row->key.data,
             row->window_start_ms, row->window_size_ms);
    if (tfind(item, &list->listed, compare_strings)) return;
    fprintf(list->json, "%s%s", list->listed ? "," : "", item);
    char *copy = strdup(item);
    if (!copy || !tsearch(copy, &list->listed, compare_strings)) {
        free(copy);
        list->failed = true;
    }
}

/* The caller frees `*json`, even after a failure. */
static wr_status list_windows(const wr_transaction *transaction, char **json) {
    size_t size;
    window_list list = {.json = open_memstream(json, &size)};
    if (!list.json) return WR_NO_MEMORY;
    fputc('[', list.json);
    wr_transaction_rows(transaction, list_window, &list);
    fputc(']', list.json);
    tdestroy(list.listed, free);
    list.failed |= ferror(list.json) != 0;
    return fclose(list.json) != 0 || list.failed || !*json ? WR_NO_MEMORY : WR_OK;
}

static wr_status emit_job(void *user, const wr_datum *alert, size_t count) {
    enum { ID, APP, ARGUMENTS };
    (void)count;
    emitter *to = user;
    to->has_more = alert[ID].type == WR_NULL;
    if (to->has_more) return WR_OK;
    Windrow__Sidekiq__Job job = WINDROW__SIDEKIQ__JOB__INIT;
    job.class_name = (char *)to->target->job_class;
    job.queue = (char *)to->target->queue;
    job.id = strndup(alert[ID].text.data, alert[ID].text.size);
    job.args_json = strndup(alert[ARGUMENTS].text.data, alert[ARGUMENTS].text.size);
    uint8_t *bytes = job.id && job.args_json ? malloc(windrow__sidekiq__job__get_packed_size(&job)) : NULL;
    wr_status status = WR_NO_MEMORY;
    if (bytes) {
        wr_message message = {.topic = to->target->topic, .key = alert[APP].text, .id = alert[ID].text};
        message.value = wr_span(bytes, windrow__sidekiq__job__pack(&job, bytes));
        status = wr_transaction_emit(to->transaction, &message);
    }
    free(bytes);
    free(job.id);
    free(job.args_json);
    return status;
}

static wr_status warn_of_idle_rules(void *, const wr_datum *idle, size_t count) {
    (void)count;
    say("warning: %" PRId64 " rules never fire here, as no --window has their size, such as %.*s",
        idle[0].integer, (int)idle[1].text.size, idle[1].text.data);
    return WR_OK;
}

static wr_status check_rules(wr_transaction *transaction, alert_target *target, const wr_datum *pipeline) {
    enum { EVERY_S = 600 };
    double due_s = target->rules_check_due_s, now_s = steady_seconds();
    if (now_s < due_s || !atomic_compare_exchange_strong(&target->rules_check_due_s, &due_s, now_s + EVERY_S))
        return WR_OK;
    return wr_sql(transaction, "SELECT * FROM apm.idle_rules($1)", pipeline, 1, warn_of_idle_rules, NULL);
}

wr_status judge_alerts(wr_transaction *transaction, alert_target *target) {
    enum { PIPELINE, TOPIC, PARTITION, WATERMARK, WINDOWS, PARAMETERS };
    const wr_flush *flush = wr_transaction_flush(transaction);
    const wr_assignment *source = &flush->assignment;
    wr_datum parameters[PARAMETERS] = {wr_string(wr_str(source->pipeline)), wr_string(wr_str(source->topic)),
                                       wr_integer(source->partition), wr_integer(flush->watermark_ms)};
    char *windows = NULL;
    wr_status status = check_rules(transaction, target, &parameters[PIPELINE]);
    if (status == WR_OK) status = list_windows(transaction, &windows);
    for (const char *unlisted = windows; status == WR_OK; unlisted = "[]") {
        emitter to = {transaction, target, false};
        parameters[WINDOWS] = wr_string(wr_str(unlisted));
        status = wr_sql(transaction, "SELECT * FROM apm.judge($1, $2, $3, $4, $5::text::json)", parameters,
                        PARAMETERS, emit_job, &to);
        if (!to.has_more || !target->judges_all) break;
    }
    free(windows);
    return status;
}
