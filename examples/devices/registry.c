/* The `run` command: one engine, whose pipelines follow the list of apps. Nothing here waits for an app. */
#include "common/program.h"
#include "common/run.h"
#include "devices/apps.h"
#include "devices/commands.h"
#include "devices/processor.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <sys/resource.h>

enum { LIST_INTERVAL_S = 1, RESTART_AFTER_S = 5 };
enum { APP_ID, APP_TOPIC, APP_BUDGET, APP_STEM };

typedef struct app {
    LIST_ENTRY(app) link;
    char *id, *topic;
    app_tables tables;
    int64_t budget;
    bool is_listed;
    wr_pipeline *pipeline; /* NULL between a failure and the next try */
    double start_at_s;
} app;

typedef struct registry {
    wr_config *config;
    wr_engine *engine;
    postgres db;
    LIST_HEAD(, app) apps;
    double list_at_s;
    bool list_is_unreadable;
} registry;

static app *reader_of(registry *all, const char *topic) {
    app *found;
    LIST_FOREACH(found, &all->apps, link) {
        if (strcmp(found->topic, topic) == 0) break;
    }
    return found;
}

static void forget(app *gone) {
    LIST_REMOVE(gone, link);
    free(gone->id);
    free(gone->topic);
    free(gone);
}

static void note_app(registry *all, const PGresult *list, int row) {
    const char *id = PQgetvalue(list, row, APP_ID), *topic = PQgetvalue(list, row, APP_TOPIC);
    int64_t budget = strtoll(PQgetvalue(list, row, APP_BUDGET), NULL, 10);
    app *self = reader_of(all, topic);
    if (!self) {
        self = need_memory(malloc(sizeof *self));
        *self = (app){.id = need_memory(strdup(id)),
                      .topic = need_memory(strdup(topic)),
                      .tables = tables_of_stem(PQgetvalue(list, row, APP_STEM)),
                      .budget = budget};
        LIST_INSERT_HEAD(&all->apps, self, link);
    }
    if (strcmp(self->id, id) != 0) return; /* the topic's former app has to go first */
    self->is_listed = true;
    if (self->budget == budget) return;
    self->budget = budget;
    if (self->pipeline) check(wr_pipeline_set_write_budget(self->pipeline, budget, NULL), NULL);
    say("%s: the budget is now %" PRId64 " rows a second", id, budget);
}

/* While the list cannot be read, the apps go on as they are. */
static void read_list(registry *all) {
    PGresult *list =
        postgres_try(&all->db, "SELECT app, topic, write_budget, devices.stem(app) FROM devices.apps", NULL);
    if (!list && !all->list_is_unreadable)
        say("warning: cannot read the list of apps: %s", all->db.error.message);
    all->list_is_unreadable = !list;
    all->list_at_s = steady_seconds() + LIST_INTERVAL_S;
    if (!list) return;
    app *self;
    LIST_FOREACH(self, &all->apps, link) self->is_listed = false;
    for (int row = 0; row < PQntuples(list); row++) note_app(all, list, row);
    PQclear(list);
}

static void try_again_later(app *self, const wr_error *why) {
    say("error: %s: %s; trying again in %d s", self->id, why->message, RESTART_AFTER_S);
    self->start_at_s = steady_seconds() + RESTART_AFTER_S;
}

static void start(registry *all, app *self) {
    wr_error error;
    wr_config *config;
    check(wr_config_copy(&config, all->config), NULL);
    char budget[24];
    snprintf(budget, sizeof budget, "%" PRId64, self->budget);
    wr_table table = device_table(self->tables.devices);
    wr_processor processor = device_processor(&table);
    if (wr_config_set(config, "topic", self->topic, &error) == WR_OK &&
        wr_config_set(config, "pipeline", self->topic, &error) == WR_OK &&
        wr_config_set(config, "write_budget", budget, &error) == WR_OK &&
        wr_pipeline_create(&self->pipeline, all->engine, config, &processor, &error) == WR_OK) {
        /* The setting alone would yield to a change that was made during an earlier run. */
        check(wr_pipeline_set_write_budget(self->pipeline, self->budget, NULL), NULL);
        say("%s: started", self->id);
    } else {
        try_again_later(self, &error);
    }
    wr_config_destroy(config);
}

static void look_after(registry *all, app *self) {
    if (self->pipeline) {
        wr_error why;
        wr_pipeline_state state = wr_pipeline_get_state(self->pipeline, &why);
        if (state == WR_PIPELINE_ENDED || state == WR_PIPELINE_FAILED) {
            wr_pipeline_destroy(self->pipeline);
            self->pipeline = NULL;
            if (state == WR_PIPELINE_FAILED && self->is_listed) try_again_later(self, &why);
        } else if (!self->is_listed && state != WR_PIPELINE_STOPPING) {
            wr_pipeline_stop(self->pipeline, (int)wr_config_get_number(all->config, "stop_timeout"));
        }
    } else if (!self->is_listed) {
        say("%s: removed", self->id);
        forget(self);
    } else if (steady_seconds() >= self->start_at_s) {
        start(all, self);
    }
}

static void follow_list(void *user) {
    registry *all = user;
    if (await_stop(0)) return;
    if (steady_seconds() >= all->list_at_s) read_list(all);
    for (app *self = LIST_FIRST(&all->apps), *next; self; self = next) {
        next = LIST_NEXT(self, link);
        look_after(all, self);
    }
}

/* On standard output, for whatever pages someone. */
static void print_alarm(void *, wr_pipeline *pipeline, const wr_alarm *alarm) {
    (void)pipeline;
    printf("{\"alarm\":\"%s\",\"topic\":\"%s\",\"lag_records\":%" PRIu64 ",\"lag_ms\":%" PRIu64 "}\n",
           alarm->is_raised ? "raised" : "cleared", alarm->pipeline, alarm->lag_records, alarm->lag_ms);
    fflush(stdout);
}

/* Each app's consumer has its own sockets and pipes. */
static void allow_many_files(void) {
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) != 0) return;
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
}

int run_registry(wr_config *config, char **operands) {
    (void)operands;
    if (wr_config_get(config, "topic", 0)) die(EXIT_USAGE, "each app has its own topic: give it to 'add'");
    allow_many_files();
    registry all = {.config = config, .db = open_registry(config, SCHEMA_MAY_BE_MADE)};
    wr_error error;
    check(wr_engine_create(&all.engine, config, &error), &error);
    wr_engine_set_alarm(all.engine, print_alarm, NULL);
    end_engine(all.engine, run_engine(all.engine, config, follow_list, &all, &error), &error);
    for (app *self = LIST_FIRST(&all.apps), *next; self; self = next) {
        next = LIST_NEXT(self, link);
        forget(self);
    }
    postgres_close(&all.db);
    return EXIT_SUCCESS;
}
