/* The relay sends what pipelines have committed to the outbox. It is one thread and one connection for a
 * whole engine, from the first pipeline that emits. Any thread may call these; none of them waits. */
#ifndef WR_ENGINE_RELAY_H
#define WR_ENGINE_RELAY_H

#include "base/config.h"
#include "partition/outputs.h"

typedef struct wr_relay wr_relay;

/* Starts relaying for a prepared pipeline, before its workers start. Does nothing unless it emits to
 * Postgres. `*relay` is NULL at first, and is the caller's to guard; `engine` must outlive it. */
wr_status wr_relay_add(wr_relay **relay, const wr_config *engine, const wr_config *pipeline,
                       wr_outputs *outputs, wr_error *error);

/* Once the pipeline's last flush is done: whether the outbox holds nothing more of it. Ask until it is so. */
bool wr_relay_is_drained(const wr_outputs *outputs);

/* Once no writer has a job of the pipeline. What is unsent stays in the outbox. Accepts outputs that
 * were never added. */
void wr_relay_remove(wr_outputs *outputs);

/* After every removal. Joins the thread. Accepts NULL. */
void wr_relay_destroy(wr_relay *relay);

#endif
