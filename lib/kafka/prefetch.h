/* What librdkafka holds for a consumer that has a backlog. */
#ifndef WR_KAFKA_PREFETCH_H
#define WR_KAFKA_PREFETCH_H

#include "base/config.h"

/* A fetch being served, one queued and one on its way. Each is only 384 KiB, but unpacked into small
 * messages they were seen to take 9 MiB. */
#define WR_PREFETCH_BYTES ((size_t)12 << 20)

/* What fetches that grew for long records may take, should short ones follow: 50 MiB were seen. */
#define WR_GROWN_PREFETCH_BYTES ((size_t)64 << 20)

/* Makes the fetches of consumers opened from now on small enough for `bytes`, unless the user has chosen
 * their size. A broker still sends each producer's batch whole. Not for a config that a producer will use. */
wr_status wr_kafka_limit_prefetch(wr_config *config, size_t bytes, wr_error *error);

#endif
