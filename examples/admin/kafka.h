/* A look at topics and consumer groups from outside. Each request waits at most `start_timeout`. */
#ifndef EXAMPLES_ADMIN_KAFKA_H
#define EXAMPLES_ADMIN_KAFKA_H

#include <librdkafka/rdkafka.h>
#include <windrow/windrow.h>

typedef struct kafka {
    const wr_config *config;
    rd_kafka_t *handle;
    const rd_kafka_metadata_t *cluster;
    int timeout_ms;
    wr_error error; /* why the last call returned false */
} kafka;

/* Close it even if no broker answers. Exits after a wrong property. */
bool kafka_open(kafka *self, const wr_config *config);
void kafka_close(kafka *self);

/* 0 if there is no such topic. */
int32_t kafka_count_partitions(const kafka *self, const char *topic);

/* The oldest offset, and the one after the last that can be read. */
bool kafka_log_range(kafka *self, const char *topic, int32_t partition, int64_t *start, int64_t *end);

typedef struct kafka_group {
    const char *name;
    bool exists;
    size_t member_count;
    const rd_kafka_ConsumerGroupDescription_t *description;
    rd_kafka_event_t *answer;
} kafka_group;

/* The pipeline's group, or the one that `kafka.group.id` names. Free it after a failure too. */
bool kafka_describe_group(kafka *self, const char *pipeline, kafka_group *out);
void kafka_group_free(kafka_group *group);

/* Lends the member that has this partition, or NULL. */
const rd_kafka_MemberDescription_t *kafka_member_with(const kafka_group *group, const char *topic,
                                                      int32_t partition);

/* With its offsets. Kafka refuses while the group has a member. */
bool kafka_delete_group(kafka *self, const char *name);

#endif
