/* Tokens for SASL OAUTHBEARER, from the config's hook or its token file. Without either, these do nothing. */
#ifndef WR_KAFKA_OAUTH_H
#define WR_KAFKA_OAUTH_H

#include "kafka/client.h"

/* Before the user's properties are set, which override these. */
void wr_kafka_oauth_configure(rd_kafka_conf_t *conf, const wr_config *config);

/* Once the handle exists. Fails with WR_MISUSE. */
wr_status wr_kafka_oauth_start(const wr_kafka_client *client, wr_error *error);

#endif
