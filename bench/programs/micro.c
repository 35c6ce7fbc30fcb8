/* The public hot calls and the formats, through the test driver. Each is timed with its series already
 * in the open window, and the stored rows must then account for every update. */
#include "workload.h"

#include <math.h>

enum { CALLS_PER_RECORD = 50, TAG_VALUES = 1000, MEMBERS = 4096, PREPARED_RECORDS = 20000 };

typedef enum call { NOTHING, COUNT, GAUGE, OBSERVE, DISTINCT, SERIES } call;

typedef struct caller {
    call call;
    uint32_t series;
    uint32_t unseen; /* series that the warm-up has yet to make */
    uint64_t random;
} caller;

static wr_text routes[TAG_VALUES], hosts[TAG_VALUES], members[MEMBERS];
static double durations[MEMBERS];
static int64_t updates_per_case;

static wr_status update_by_spelling(wr_partition *out, wr_text name, const wr_tag *tags) {
    wr_spelling spelling = {tags[0].value, tags[1].value};
    wr_series *series = wr_series_find(out, &spelling);
    wr_status status = series ? WR_OK : wr_series_define(out, &series, &spelling, WR_COUNTER, name, tags, 2);
    return status == WR_OK ? wr_series_update(out, series, &(wr_value){.integer = 1}) : status;
}

static wr_status make_calls(wr_partition *out, const wr_record *, void *state) {
    caller *self = state;
    if (self->call == NOTHING) return WR_OK;
    wr_text name = wr_str("http.requests");
    for (int i = 0; i < CALLS_PER_RECORD; i++) {
        uint32_t number = self->unseen ? --self->unseen : random_below(&self->random, self->series);
        uint32_t pick = random_below(&self->random, MEMBERS);
        wr_tag tags[] = {{wr_str("host"), hosts[number / TAG_VALUES]},
                         {wr_str("route"), routes[number % TAG_VALUES]}};
        switch (self->call) {
        case COUNT:
            wr_count(out, name, tags, 2, 1);
            break;
        case GAUGE:
            wr_gauge(out, name, tags, 2, durations[pick]);
            break;
        case OBSERVE:
            wr_observe(out, name, tags, 2, durations[pick]);
            break;
        case DISTINCT:
            wr_distinct(out, name, tags, 2, members[pick]);
            break;
        default:
            update_by_spelling(out, name, tags);
        }
    }
    return WR_OK;
}

static wr_driver *open_driver(const wr_config *config, const wr_processor *processor) {
    wr_driver *driver;
    must(wr_driver_create(&driver, config, processor, 1, FIRST_WINDOW_MS, &failure));
    must(wr_driver_assign(driver, 0));
    return driver;
}

/* Feeds `count` records, going round `records`, and returns the nanoseconds that each took. */
static double feed(wr_driver *driver, const wr_record *records, size_t distinct, int64_t count) {
    double start = monotonic_seconds();
    for (size_t fed = 0, at = 0; fed < (size_t)count; fed++, at = at + 1 == distinct ? 0 : at + 1)
        if (wr_driver_feed(driver, 0, &records[at]) != WR_OK) errx(1, "%s", wr_driver_error(driver));
    return (monotonic_seconds() - start) * 1e9 / (double)count;
}

typedef struct stored {
    int64_t rows, updates, text_bytes;
} stored;

static void add_row(void *user, const wr_row *row) {
    stored *total = user;
    total->rows++;
    total->updates += row->count;
    total->text_bytes += (int64_t)(row->key.size + row->name.size);
    for (size_t i = 0; i < row->tag_count; i++)
        total->text_bytes += (int64_t)(row->tags[i].name.size + row->tags[i].value.size);
}

static stored close_driver(wr_driver *driver, int64_t updates) {
    stored total = {0};
    must(wr_driver_spill(driver));
    wr_driver_rows(driver, add_row, &total);
    wr_driver_destroy(driver);
    if (total.updates != updates) errx(1, "%ld updates were stored, of %ld", total.updates, updates);
    return total;
}

static void time_call(const wr_config *config, const char *subject, call which, uint32_t series) {
    caller state = {which, series, series, 1};
    wr_processor processor = {.version = WR_PROCESSOR_VERSION, .user = &state, .record = make_calls};
    wr_driver *driver = open_driver(config, &processor);
    wr_record record = {.key = wr_str("app1"), .value = wr_str("-"), .timestamp_ms = FIRST_WINDOW_MS};
    int64_t warm_up = series / CALLS_PER_RECORD + 1, records = updates_per_case / CALLS_PER_RECORD;
    feed(driver, &record, 1, warm_up);
    double record_ns = feed(driver, &record, 1, which == NOTHING ? updates_per_case : records);
    wr_stats stats;
    wr_driver_stats(driver, &stats);
    stored total = close_driver(driver, which == NOTHING ? 0 : (warm_up + records) * CALLS_PER_RECORD);
    report(subject, "ns a call", which == NOTHING ? record_ns : record_ns / CALLS_PER_RECORD);
    if (which == COUNT)
        report(subject, "bytes a series beyond its text",
               ((double)stats.memory_bytes - (double)total.text_bytes) / (double)total.rows);
}

static void time_format(const wr_config *config, const char *subject, const char *format, int64_t points,
                        wr_processor processor) {
    workload *source = workload_create(&(workload_shape){format, false, 10000, points, WINDOW_MS, 1}, NULL);
    size_t distinct = PREPARED_RECORDS * 2 / (size_t)(points + 1);
    wr_record *records = allocate(distinct, sizeof *records);
    for (size_t i = 0; i < distinct; i++) {
        generated made = workload_next(source, FIRST_WINDOW_MS);
        void *value = memcpy(allocate(made.value.size, 1), made.value.data, made.value.size);
        records[i] = (wr_record){made.key, wr_span(value, made.value.size), 0, FIRST_WINDOW_MS};
    }
    wr_driver *driver = open_driver(config, &processor);
    int64_t count = updates_per_case / points, updates_per_point = strcmp(format, "json") == 0 ? 3 : 1;
    feed(driver, records, distinct, (int64_t)distinct);
    double record_ns = feed(driver, records, distinct, count);
    close_driver(driver, ((int64_t)distinct + count) * points * updates_per_point);
    report(subject, "ns a point", record_ns / (double)points);
    for (size_t i = 0; i < distinct; i++) free((void *)records[i].value.data);
    free(records);
}

int main(int argc, char **argv) {
    if (argc < 3) errx(2, "usage: UPDATES MANY_SERIES [SETTING=VALUE]...");
    updates_per_case = whole_number(argv[1]);
    uint32_t many = (uint32_t)whole_number(argv[2]);
    if (many > TAG_VALUES * TAG_VALUES) errx(2, "at most %d series", TAG_VALUES * TAG_VALUES);
    wr_config *config = config_from(argc - 3, argv + 3);
    for (int i = 0; i < TAG_VALUES; i++) {
        routes[i] = format_text("/api/items/%d", i);
        hosts[i] = format_text("web-%d", i);
    }
    for (int i = 0; i < MEMBERS; i++) {
        members[i] = format_text("user-%d", i);
        durations[i] = pow(1000, (double)i / MEMBERS);
    }

    time_call(config, "wr_driver_feed, a processor that does nothing", NOTHING, 1);
    time_call(config, "wr_count, 1000 series", COUNT, 1000);
    time_call(config, format_text("wr_count, %u series", many).data, COUNT, many);
    time_call(config, "wr_gauge, 1000 series", GAUGE, 1000);
    time_call(config, "wr_observe, 1000 series", OBSERVE, 1000);
    time_call(config, "wr_distinct, 1000 series", DISTINCT, 1000);
    time_call(config, "wr_series_find and wr_series_update, 1000 series", SERIES, 1000);
    time_call(config, format_text("wr_series_find and wr_series_update, %u series", many).data, SERIES, many);

    wr_processor json;
    must(wr_json_processor_create(&json, config, &failure));
    time_format(config, "statsd, 50 points a record", "dogstatsd", 50, wr_statsd_processor());
    time_format(config, "dogstatsd, 1 point a record", "dogstatsd", 1, wr_dogstatsd_processor());
    time_format(config, "dogstatsd, 50 points a record", "dogstatsd", 50, wr_dogstatsd_processor());
    time_format(config, "protobuf, 1 point a record", "protobuf", 1, wr_protobuf_processor());
    time_format(config, "protobuf, 50 points a record", "protobuf", 50, wr_protobuf_processor());
    time_format(config, "json, 1 event a record", "json", 1, json);
    wr_json_processor_destroy(&json);
    wr_config_destroy(config);
    return 0;
}
