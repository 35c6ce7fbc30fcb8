#include "admin/kafka.h"

#include "common/program.h"

#include <poll.h>
#include <stdlib.h>

enum { RETRY_AFTER_MS = 100 };

bool kafka_open(kafka *self, const wr_config *config) {
    *self = (kafka){.config = config, .timeout_ms = (int)wr_config_get_number(config, "start_timeout")};
    wr_status status = wr_kafka_connect(&self->handle, config, &self->error);
    if (status == WR_FAILED) return false;
    check(status, &self->error);
    rd_kafka_resp_err_t code = rd_kafka_metadata(self->handle, true, NULL, &self->cluster, self->timeout_ms);
    return !code || explain(&self->error, "cannot list Kafka's topics: %s", rd_kafka_err2str(code));
}

void kafka_close(kafka *self) {
    if (self->cluster) rd_kafka_metadata_destroy(self->cluster);
    wr_kafka_disconnect(self->handle);
}

int32_t kafka_count_partitions(const kafka *self, const char *topic) {
    for (int i = 0; i < self->cluster->topic_cnt; i++)
        if (strcmp(self->cluster->topics[i].topic, topic) == 0) return self->cluster->topics[i].partition_cnt;
    return 0;
}

/* Leaders and coordinators move, and a new one takes a moment to answer. */
static bool may_try_again(const kafka *self, double began_s) {
    poll(NULL, 0, RETRY_AFTER_MS);
    return (steady_seconds() - began_s) * 1000 < self->timeout_ms;
}

bool kafka_log_range(kafka *self, const char *topic, int32_t partition, int64_t *start, int64_t *end) {
    double began_s = steady_seconds();
    rd_kafka_resp_err_t code;
    do code = rd_kafka_query_watermark_offsets(self->handle, topic, partition, start, end, self->timeout_ms);
    while (code && may_try_again(self, began_s));
    return !code || explain(&self->error, "cannot read the offsets of %s partition %d: %s", topic, partition,
                            rd_kafka_err2str(code));
}

/* Sends a request about one group, and gives its answer, which the caller destroys. */
static rd_kafka_event_t *ask_about(kafka *self, rd_kafka_admin_op_t request, const char *name) {
    rd_kafka_queue_t *queue = rd_kafka_queue_new(self->handle);
    rd_kafka_AdminOptions_t *options = rd_kafka_AdminOptions_new(self->handle, request);
    rd_kafka_AdminOptions_set_request_timeout(options, self->timeout_ms, NULL, 0);
    if (request == RD_KAFKA_ADMIN_OP_DELETEGROUPS) {
        rd_kafka_DeleteGroup_t *group = rd_kafka_DeleteGroup_new(name);
        rd_kafka_DeleteGroups(self->handle, &group, 1, options, queue);
        rd_kafka_DeleteGroup_destroy(group);
    } else {
        rd_kafka_DescribeConsumerGroups(self->handle, &name, 1, options, queue);
    }
    rd_kafka_event_t *answer = rd_kafka_queue_poll(queue, 2 * self->timeout_ms + 1000);
    if (!answer) die(EXIT_FAILURE, "Kafka did not answer about the consumer group '%s'", name);
    rd_kafka_AdminOptions_destroy(options);
    rd_kafka_queue_destroy(queue);
    return answer;
}

static rd_kafka_resp_err_t describe(kafka *self, kafka_group *group) {
    kafka_group_free(group);
    group->answer = ask_about(self, RD_KAFKA_ADMIN_OP_DESCRIBECONSUMERGROUPS, group->name);
    if (rd_kafka_event_error(group->answer)) return rd_kafka_event_error(group->answer);
    size_t count;
    group->description = *rd_kafka_DescribeConsumerGroups_result_groups(
        rd_kafka_event_DescribeConsumerGroups_result(group->answer), &count);
    rd_kafka_resp_err_t code =
        rd_kafka_error_code(rd_kafka_ConsumerGroupDescription_error(group->description));
    if (code) return code == RD_KAFKA_RESP_ERR_GROUP_ID_NOT_FOUND ? RD_KAFKA_RESP_ERR_NO_ERROR : code;
    group->exists =
        rd_kafka_ConsumerGroupDescription_state(group->description) != RD_KAFKA_CONSUMER_GROUP_STATE_DEAD;
    group->member_count = rd_kafka_ConsumerGroupDescription_member_count(group->description);
    return RD_KAFKA_RESP_ERR_NO_ERROR;
}

bool kafka_describe_group(kafka *self, const char *pipeline, kafka_group *out) {
    const char *other_name = wr_config_get(self->config, "kafka.group.id", 0);
    *out = (kafka_group){.name = other_name ? other_name : pipeline};
    double began_s = steady_seconds();
    rd_kafka_resp_err_t code;
    do code = describe(self, out);
    while (code && may_try_again(self, began_s));
    return !code || explain(&self->error, "cannot look at the consumer group '%s': %s", out->name,
                            rd_kafka_err2str(code));
}

void kafka_group_free(kafka_group *group) {
    if (group->answer) rd_kafka_event_destroy(group->answer);
    *group = (kafka_group){.name = group->name};
}

const rd_kafka_MemberDescription_t *kafka_member_with(const kafka_group *group, const char *topic,
                                                      int32_t partition) {
    for (size_t i = 0; i < group->member_count; i++) {
        const rd_kafka_MemberDescription_t *member =
            rd_kafka_ConsumerGroupDescription_member(group->description, i);
        const rd_kafka_topic_partition_list_t *assigned =
            rd_kafka_MemberAssignment_partitions(rd_kafka_MemberDescription_assignment(member));
        if (assigned && rd_kafka_topic_partition_list_find(assigned, topic, partition)) return member;
    }
    return NULL;
}

bool kafka_delete_group(kafka *self, const char *name) {
    rd_kafka_event_t *answer = ask_about(self, RD_KAFKA_ADMIN_OP_DELETEGROUPS, name);
    rd_kafka_resp_err_t code = rd_kafka_event_error(answer);
    size_t count;
    if (!code)
        code = rd_kafka_error_code(rd_kafka_group_result_error(
            *rd_kafka_DeleteGroups_result_groups(rd_kafka_event_DeleteGroups_result(answer), &count)));
    rd_kafka_event_destroy(answer);
    return !code || code == RD_KAFKA_RESP_ERR_GROUP_ID_NOT_FOUND ||
           explain(&self->error, "cannot delete the consumer group '%s': %s", name,
                   code == RD_KAFKA_RESP_ERR_NON_EMPTY_GROUP ? "the pipeline is running"
                                                             : rd_kafka_err2str(code));
}
