/* windrow-admin status. It is gathered as JSON, and the table is drawn from that. */
#include "admin/admin.h"
#include "admin/kafka.h"
#include "admin/table.h"
#include "admin/times.h"

static const char *as_json;

#define ISO_TIME "'YYYY-MM-DD\"T\"HH24:MI:SS.MS\"Z\"'"

static const char pipelines_sql[] =
    "SELECT coalesce(json_agg(p ORDER BY pipeline), '[]') FROM ("
    "  SELECT pipeline, false AS running, NULL AS lag,"
    "    to_char(windrow.complete_through(pipeline), " ISO_TIME ") AS complete_through,"
    "    (SELECT count(*) FROM windrow.dead_letters d WHERE d.pipeline = z.pipeline) AS dead_letters,"
    "    (SELECT count(*) FROM windrow.outbox o WHERE o.pipeline = z.pipeline) AS outbox_messages,"
    "    (SELECT coalesce(json_object_agg(topic, coalesce(partitions, 0) ORDER BY topic), '{}')"
    "     FROM windrow.topics t WHERE t.pipeline = z.pipeline) AS topics"
    "  FROM windrow.window_sizes z WHERE $1 IN ('', pipeline) GROUP BY pipeline) AS p";

/* Up to the last checkpoint, and at least $3 of them. */
static const char partitions_sql[] =
    "SELECT coalesce(json_agg(p ORDER BY partition), '[]') FROM ("
    "  SELECT $2::text AS topic, n AS partition, " OWNER_IS_CONNECTED " AS running, NULL AS owner,"
    "    claimed_by AS last_owner, NULL AS member, NULL AS member_host,"
    "    nullif(next_offset, -1) AS next_offset, NULL AS log_start, NULL AS log_end, NULL AS lag,"
    "    to_char(watermark, " ISO_TIME ") AS watermark, to_char(committed_at, " ISO_TIME ") AS last_flush,"
    "    extract(epoch FROM greatest(now(), committed_at) - committed_at)::bigint AS seconds_since_flush,"
    "    NULL AS problem"
    "  FROM generate_series(0, greatest($3::integer - 1, (SELECT max(partition) FROM windrow.checkpoints"
    "                                                     WHERE (pipeline, topic) = ($1, $2)))) AS n"
    "  LEFT JOIN windrow.checkpoints c ON (c.pipeline, c.topic, c.partition) = ($1, $2, n)) AS p";

typedef struct survey {
    postgres database;
    kafka cluster;
    bool has_kafka, kafka_failed;
} survey;

static json_t *ask_json(postgres *database, const char *sql, const char *const *parameters) {
    SCOPED_TEXT text = postgres_value(database, sql, parameters);
    return need_memory(json_loads(text, 0, NULL));
}

static const char *text_at(const json_t *object, const char *name, const char *otherwise) {
    const char *text = json_string_value(json_object_get(object, name));
    return text ? text : otherwise;
}

static json_int_t number_at(const json_t *object, const char *name) {
    return json_integer_value(json_object_get(object, name));
}

static bool has(const json_t *object, const char *name) {
    return json_is_true(json_object_get(object, name)) || json_is_integer(json_object_get(object, name));
}

/* What Postgres knows is still shown. */
static bool note_failure(survey *all) {
    say("%s", all->cluster.error.message);
    all->kafka_failed = true;
    return false;
}

/* The log is measured after the checkpoint was read, so a sound checkpoint is never past its end. */
static void measure_lag(survey *all, json_t *partition) {
    const char *topic = text_at(partition, "topic", ""), *problem = NULL;
    int32_t number = (int32_t)number_at(partition, "partition");
    int64_t start, end;
    if (number >= kafka_count_partitions(&all->cluster, topic)) {
        problem = "Kafka has no such partition";
    } else if (!kafka_log_range(&all->cluster, topic, number, &start, &end)) {
        all->has_kafka = note_failure(all); /* or each further partition could cost as long a wait */
    } else {
        int64_t next = has(partition, "next_offset") ? number_at(partition, "next_offset") : start;
        json_object_set_new(partition, "log_start", json_integer(start));
        json_object_set_new(partition, "log_end", json_integer(end));
        if (next <= end) json_object_set_new(partition, "lag", json_integer(end - next));
        if (next < start || next > end)
            problem = "the checkpoint is outside the log: see windrow-admin resume";
    }
    if (problem) json_object_set_new(partition, "problem", json_string(problem));
}

/* Kafka knows best whether a partition is read. Without its word, a session of the last owner tells. */
static void name_owner(json_t *partition, const kafka_group *group) {
    const rd_kafka_MemberDescription_t *member =
        kafka_member_with(group, text_at(partition, "topic", ""), (int32_t)number_at(partition, "partition"));
    const char *owner = has(partition, "running") ? text_at(partition, "last_owner", NULL) : NULL;
    if (member) {
        const char *id = rd_kafka_MemberDescription_consumer_id(member),
                   *host = rd_kafka_MemberDescription_host(member);
        json_object_set_new(partition, "member", json_string(id));
        json_object_set_new(partition, "member_host", json_string(host + (*host == '/')));
        if (!owner) owner = id;
    } else if (group->exists && group->member_count == 0) {
        owner = NULL;
    }
    json_object_set_new(partition, "running", json_boolean(owner));
    if (owner) json_object_set_new(partition, "owner", json_string(owner));
}

static void add_partitions(survey *all, json_t *pipeline) {
    const char *name = text_at(pipeline, "pipeline", ""), *topic;
    json_t *partitions = json_array(), *each;
    json_object_foreach(json_object_get(pipeline, "topics"), topic, each) {
        json_int_t count = all->has_kafka ? kafka_count_partitions(&all->cluster, topic) : 0;
        SCOPED_TEXT least = text_format("%lld", count > 0 ? count : json_integer_value(each));
        json_auto_t *of_topic = ask_json(&all->database, partitions_sql, PARAMETERS(name, topic, least));
        json_array_extend(partitions, of_topic);
    }
    json_object_del(pipeline, "topics");
    json_object_set_new(pipeline, "partitions", partitions);

    kafka_group group = {0};
    if (all->has_kafka && !kafka_describe_group(&all->cluster, name, &group)) note_failure(all);
    bool is_running = group.member_count > 0, knows_lag = json_array_size(partitions) > 0;
    json_int_t lag = 0;
    size_t i;
    json_array_foreach(partitions, i, each) {
        if (all->has_kafka) measure_lag(all, each);
        name_owner(each, &group);
        is_running |= has(each, "running");
        knows_lag &= has(each, "lag");
        lag += number_at(each, "lag");
    }
    json_object_set_new(pipeline, "running", json_boolean(is_running));
    if (knows_lag) json_object_set_new(pipeline, "lag", json_integer(lag));
    kafka_group_free(&group);
}

static void number_cell(table *out, const json_t *object, const char *name) {
    if (has(object, name))
        table_cell(out, "%lld", number_at(object, name));
    else
        table_cell(out, "-");
}

static void age_cell(table *out, const json_t *partition) {
    static const struct {
        int seconds;
        char letter;
    } units[] = {{86400, 'd'}, {3600, 'h'}, {60, 'm'}, {1, 's'}};
    json_int_t age = number_at(partition, "seconds_since_flush");
    size_t unit = 0;
    while (units[unit].seconds > 1 && age < 2 * units[unit].seconds) unit++;
    if (has(partition, "seconds_since_flush"))
        table_cell(out, "%lld%c ago", age / units[unit].seconds, units[unit].letter);
    else
        table_cell(out, "never");
}

static void partition_row(table *out, const json_t *partition) {
    table_cell(out, "%s", text_at(partition, "topic", ""));
    number_cell(out, partition, "partition");
    const char *last_owner = text_at(partition, "last_owner", NULL);
    if (has(partition, "running") || !last_owner)
        table_cell(out, "%s", text_at(partition, "owner", "none"));
    else
        table_cell(out, "none (was %s)", last_owner);
    number_cell(out, partition, "next_offset");
    number_cell(out, partition, "log_end");
    number_cell(out, partition, "lag");
    table_cell(out, "%s", text_at(partition, "watermark", "-"));
    age_cell(out, partition);
    table_cell(out, "%s", text_at(partition, "problem", ""));
    table_end_row(out);
}

static void print_pipeline(const json_t *pipeline) {
    SCOPED_TEXT name = printable(wr_str(text_at(pipeline, "pipeline", "")));
    printf("%s: %s", name, has(pipeline, "running") ? "running" : "not running");
    if (has(pipeline, "lag")) printf(", lag %lld", number_at(pipeline, "lag"));
    printf(", dead letters %lld", number_at(pipeline, "dead_letters"));
    if (number_at(pipeline, "outbox_messages") > 0)
        printf(", unsent messages %lld", number_at(pipeline, "outbox_messages"));
    putchar('\n');
    table out = {0};
    table_heading(&out, PARAMETERS("TOPIC", ">PARTITION", "OWNER", ">OFFSET", ">END", ">LAG", "WATERMARK",
                                   "LAST FLUSH", ""));
    size_t i;
    const json_t *partition;
    json_array_foreach(json_object_get(pipeline, "partitions"), i, partition) partition_row(&out, partition);
    table_flush(&out);
}

static int run(wr_config *config, char **operands) {
    (void)operands;
    survey all = {.database = open_database(config)};
    bool wants_kafka = wr_config_get(config, "brokers", 0);
    all.has_kafka = wants_kafka && (kafka_open(&all.cluster, config) || note_failure(&all));
    begin_reading(&all.database, NULL);
    json_auto_t *pipelines = ask_json(&all.database, pipelines_sql, PARAMETERS(named_pipeline(config)));
    size_t i;
    json_t *pipeline;
    json_array_foreach(pipelines, i, pipeline) {
        add_partitions(&all, pipeline);
        if (as_json) continue;
        if (i > 0) putchar('\n');
        print_pipeline(pipeline);
    }
    if (as_json)
        print_json(json_pack("{sO}", "pipelines", pipelines));
    else if (i == 0)
        puts("This database has no pipelines.");
    else if (!wants_kafka)
        puts("\nAdd --brokers to see the lag.");
    kafka_close(&all.cluster);
    postgres_close(&all.database);
    return all.kafka_failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

static const program_option options[] = {
    PROGRAM_POSTGRES_OPTION(true),
    PIPELINE_OPTION("only this pipeline", false),
    {"brokers", "HOSTS", "Kafka's bootstrap servers, for the lag and the group's members",
     .setting = "brokers"},
    {"json", NULL, "print JSON", .value = &as_json},
    {0},
};

const program_command status_command = {
    .name = "status",
    .about = {"status --postgres CONNINFO [--brokers HOSTS] [OPTION]...",
              "Shows each partition's owner, lag, watermark and last flush.", options},
    .run = run,
};
