/* For tools that look after pipelines, such as windrow-admin. A processor needs none of this. */
#ifndef WINDROW_ADMIN_H
#define WINDROW_ADMIN_H

#include <windrow/config.h>

struct rd_kafka_s;

/* What `windrow.schema_version` holds once the schema suits this library. Any thread. */
WR_API int wr_schema_version(void);

/* The SQL, as one transaction, that brings a schema of version `from` (0 for none) up to date, and that fails
 * on any other. The caller frees it with free(). Any thread. Fails with WR_NO_MEMORY. */
WR_API WR_CHECKED wr_status wr_schema_script(char **out, int from);

/* Opens a librdkafka consumer that reaches `brokers` as an engine would, and waits up to `start_timeout` for
 * one to answer. It subscribes to nothing. `config` must outlive it. Any thread. Fails with WR_MISUSE,
 * WR_NO_MEMORY or WR_FAILED. */
WR_API WR_CHECKED wr_status wr_kafka_connect(struct rd_kafka_s **out, const wr_config *config,
                                             wr_error *error);

/* In place of rd_kafka_destroy, and under its rules. Accepts NULL. */
WR_API void wr_kafka_disconnect(struct rd_kafka_s *handle);

#endif
