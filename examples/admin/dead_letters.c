/* windrow-admin dead-letters. */
#include "admin/admin.h"
#include "admin/table.h"
#include "admin/times.h"

#include <inttypes.h>
#include <openssl/evp.h>

enum { PREVIEW_BYTES = 48 };

static const char *topic, *partition, *offset, *reason, *limit, *as_json;
static time_options times;

/* An empty parameter is no filter. */
#define CHOSEN                                                                                               \
    " FROM windrow.dead_letters WHERE $1 IN ('', pipeline) AND $2 IN ('', topic)"                            \
    " AND $3 IN ('', partition::text) AND $4 IN ('', \"offset\"::text)"                                      \
    " AND strpos(lower(reason), lower($5)) > 0"                                                              \
    " AND stored_at >= $6::timestamptz AND stored_at < $7::timestamptz"

/* The payload of the others is a keyed row or an outbox message, which the pipeline's topic cannot take. */
#define IS_INPUT                                                                                             \
    "(reason NOT LIKE 'the table % refused this row, or one tied to it: %'"                                  \
    " AND reason NOT LIKE 'the message % is too large for the topic %')"

enum { PIPELINE, TOPIC, PARTITION, OFFSET, REASON, STORED_AT, RECORD_TIME, TIME_MS, KEY, PAYLOAD };

static const char letters_sql[] =
    "SELECT pipeline, topic, partition, \"offset\", reason, date_trunc('second', stored_at), record_time,"
    " windrow.to_ms(record_time), key, %s" CHOSEN " AND %s"
    " ORDER BY pipeline, topic, partition, \"offset\", ctid LIMIT %s";

typedef struct bytes {
    unsigned char *data;
    size_t size;
} bytes;

static void free_bytes(bytes *value) {
    PQfreemem(value->data);
}
#define SCOPED_BYTES __attribute__((cleanup(free_bytes))) bytes

static const char *field(const PGresult *row, int column) {
    return PQgetvalue(row, 0, column);
}

static bytes bytes_of(const PGresult *row, int column) {
    bytes value;
    value.data = need_memory(PQunescapeBytea((const unsigned char *)field(row, column), &value.size));
    return value;
}

static void list_letter(void *user, const PGresult *row) {
    table *out = user;
    if (out->columns == 0)
        table_heading(
            out, PARAMETERS("PIPELINE", "TOPIC", ">PARTITION", ">OFFSET", "STORED", "REASON", "PAYLOAD"));
    static const int plain[] = {PIPELINE, TOPIC, PARTITION, OFFSET, STORED_AT, REASON};
    for (size_t i = 0; i < sizeof plain / sizeof *plain; i++) table_bytes(out, wr_str(field(row, plain[i])));
    SCOPED_BYTES payload = bytes_of(row, PAYLOAD);
    if (payload.size > PREVIEW_BYTES) memset(payload.data + PREVIEW_BYTES - 2, '.', 3);
    table_bytes(out, wr_span(payload.data, payload.size));
    table_end_row(out);
}

static void show_letter(void *, const PGresult *row) {
    static const char *const labels[] = {"pipeline:    ", "topic:       ", "partition:   ", "offset:      ",
                                         "reason:      ", "stored:      ", "record time: "};
    for (int column = PIPELINE; column <= RECORD_TIME; column++)
        print_line(labels[column], wr_str(field(row, column)));
    SCOPED_BYTES key = bytes_of(row, KEY);
    SCOPED_BYTES payload = bytes_of(row, PAYLOAD);
    print_line("key:         ", wr_span(key.data, key.size));
    print_line("payload:     ", wr_span(payload.data, payload.size));
    putchar('\n');
}

/* Text stays text, so that people can mend it. */
static void set_bytes(json_t *object, const char *name, const char *binary_name, const PGresult *row,
                      int column) {
    SCOPED_BYTES value = bytes_of(row, column);
    json_t *text = memchr(value.data, '\0', value.size) ? NULL : json_stringn((char *)value.data, value.size);
    if (!text) {
        SCOPED_TEXT encoded = need_memory(malloc(value.size / 3 * 4 + 5));
        EVP_EncodeBlock((unsigned char *)encoded, value.data, (int)value.size);
        text = json_string(encoded);
        name = binary_name;
    }
    if (json_object_set_new(object, name, text) != 0) check(WR_NO_MEMORY, NULL);
}

static json_int_t number_of(const PGresult *row, int column) {
    return strtoll(field(row, column), NULL, 10);
}

static json_t *json_of(const PGresult *row) {
    json_t *letter = need_memory(json_object());
    set_bytes(letter, "key", "key_base64", row, KEY);
    set_bytes(letter, "value", "value_base64", row, PAYLOAD);
    json_auto_t *rest = json_pack(
        "{so ss ss sI sI ss ss}", "time_ms",
        PQgetisnull(row, 0, TIME_MS) ? json_null() : json_integer(number_of(row, TIME_MS)), "pipeline",
        field(row, PIPELINE), "topic", field(row, TOPIC), "partition", number_of(row, PARTITION), "offset",
        number_of(row, OFFSET), "reason", field(row, REASON), "stored_at", field(row, STORED_AT));
    if (json_object_update(letter, rest) != 0) check(WR_NO_MEMORY, NULL);
    return letter;
}

static void print_letter_json(void *, const PGresult *row) {
    print_json(json_of(row));
}

static void export_letter(void *, const PGresult *row) {
    print_json(json_pack("{so}", "windrow_record", json_of(row)));
}

/* windrow-produce sends to one topic. */
static void check_export(postgres *database, const char *const *filters) {
    SCOPED_ROWS sources =
        postgres_ask(database,
                     "SELECT count(DISTINCT (pipeline, topic)) FILTER (WHERE " IS_INPUT ") > 1,"
                     " count(*) FILTER (WHERE NOT " IS_INPUT ")" CHOSEN,
                     filters);
    if (*field(sources, 0) == 't')
        die(EXIT_USAGE,
            "these dead letters come from several pipelines or topics; choose with --pipeline and --topic");
    if (number_of(sources, 1) > 0)
        say("left out %s that hold a keyed row or an outbox message, not a record's part; show --json prints "
            "them",
            field(sources, 1));
}

static char *number_filter(const char *flag, const char *text) {
    return text ? text_format("%" PRId64, read_number(flag, text, 0, INT64_MAX)) : NULL;
}

static const char *or_else(const char *text, const char *otherwise) {
    return text ? text : otherwise;
}

static int run(wr_config *config, char **operands) {
    const char *action = or_else(operands[0], "list");
    bool lists = strcmp(action, "list") == 0, exports = strcmp(action, "export") == 0;
    if (!lists && !exports && strcmp(action, "show") != 0)
        die(EXIT_USAGE, "dead-letters takes list, show or export");
    SCOPED_TEXT only_partition = number_filter("--partition", partition);
    SCOPED_TEXT only_offset = number_filter("--offset", offset);
    SCOPED_TEXT most = number_filter("--limit", limit);
    allow_long_statements(config);
    postgres database = open_database(config);
    begin_reading(&database, times.zone);
    SCOPED_TEXT since = read_time(&database, "--since", times.since);
    SCOPED_TEXT until = read_time(&database, "--until", times.until);
    const char *const *filters = PARAMETERS(
        named_pipeline(config), or_else(topic, ""), or_else(only_partition, ""), or_else(only_offset, ""),
        or_else(reason, ""), or_else(since, "-infinity"), or_else(until, "infinity"));
    if (exports) check_export(&database, filters);

    SCOPED_TEXT preview = text_format("substr(payload, 1, %d)", PREVIEW_BYTES + 1);
    SCOPED_TEXT sql = text_format(letters_sql, lists && !as_json ? preview : "payload",
                                  exports ? IS_INPUT : "true", or_else(most, "ALL"));
    table out = {0};
    uint64_t count = postgres_each(&database, sql, filters,
                                   exports   ? export_letter
                                   : as_json ? print_letter_json
                                   : lists   ? list_letter
                                             : show_letter,
                                   &out);
    table_flush(&out);
    fflush(stdout);
    if (exports || count == 0) say("%" PRIu64 " dead letter%s", count, count == 1 ? "" : "s");
    postgres_close(&database);
    return count == 0 && !lists && !exports ? EXIT_FAILURE : EXIT_SUCCESS;
}

static const program_option options[] = {
    PROGRAM_POSTGRES_OPTION(true),
    PIPELINE_OPTION("only this pipeline's", false),
    {"topic", "TOPIC", "only this topic's", .value = &topic},
    {"partition", "N", "only this partition's", .value = &partition},
    {"offset", "N", "only those of the record at this offset", .value = &offset},
    {"reason", "TEXT", "only those whose reason contains this", .value = &reason},
    TIME_OPTIONS(times),
    {"limit", "N", "at most this many", .value = &limit},
    {"json", NULL, "list or show one JSON object a line", .value = &as_json},
    {0},
};

const program_command dead_letters_command = {
    .name = "dead-letters",
    .about = {"dead-letters [list|show|export] --postgres CONNINFO [OPTION]...",
              "Lists or shows what was rejected, or exports it for windrow-produce.\n"
              "--since and --until go by when it was stored.",
              options},
    .max_operands = 1,
    .run = run,
};
