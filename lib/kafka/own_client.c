/* A client for a program's own requests. */
#include "base/error.h"
#include "kafka/client.h"

#include <stdlib.h>
#include <windrow/admin.h>

wr_status wr_kafka_connect(rd_kafka_t **out, const wr_config *config, wr_error *error) {
    static const wr_kafka_property defaults[] = {{0}};
    *out = NULL;
    wr_kafka_client *client = malloc(sizeof *client);
    if (!client) return wr_fail_no_memory(error);
    *client = (wr_kafka_client){.quiet = true};
    wr_status status =
        wr_kafka_client_open(client, RD_KAFKA_CONSUMER, rd_kafka_conf_new(), config, defaults, error);
    if (status != WR_OK) {
        free(client);
        return status;
    }
    status = wr_kafka_await_broker(client, (int)config->start_timeout_ms, error);
    if (status == WR_OK)
        *out = client->handle;
    else
        wr_kafka_disconnect(client->handle);
    return status; // NOLINT(clang-analyzer-unix.Malloc): the handle holds the client
}

void wr_kafka_disconnect(rd_kafka_t *handle) {
    if (!handle) return;
    wr_kafka_client *client = rd_kafka_opaque(handle);
    rd_kafka_destroy_flags(handle, RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE);
    free(client);
}
