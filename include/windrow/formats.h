/* Ready processors. docs/formats.md describes what each reads. */
#ifndef WINDROW_FORMATS_H
#define WINDROW_FORMATS_H

#include <windrow/config.h>
#include <windrow/processor.h>

/* These own nothing and cannot fail. Any thread. */
WR_API wr_processor wr_protobuf_processor(void);
WR_API wr_processor wr_statsd_processor(void);
WR_API wr_processor wr_dogstatsd_processor(void);

/* JSON events, as the `json.*` settings describe them. These two are in the optional library
 * windrow-json. Destroy the processor after every engine and driver that uses it; their threads may share it.
 * Fails with WR_MISUSE or WR_NO_MEMORY. */
WR_API WR_CHECKED wr_status wr_json_processor_create(wr_processor *out, const wr_config *config,
                                                     wr_error *error);
WR_API void wr_json_processor_destroy(wr_processor *processor);

#endif
