/* windrow: exact windowed aggregates from Kafka to Postgres. This header includes the whole API. */
#ifndef WINDROW_WINDROW_H
#define WINDROW_WINDROW_H

#include <windrow/admin.h>
#include <windrow/base.h>
#include <windrow/cache.h>
#include <windrow/config.h>
#include <windrow/driver.h>
#include <windrow/engine.h>
#include <windrow/formats.h>
#include <windrow/outbox.h>
#include <windrow/processor.h>
#include <windrow/producer.h>
#include <windrow/prometheus.h>
#include <windrow/resume.h>
#include <windrow/row.h>
#include <windrow/scan.h>
#include <windrow/store.h>
#include <windrow/table.h>
#include <windrow/transaction.h>

#endif
