/* Turns registrations and removals into rows of an app's device table. The token table follows by the
 * triggers of schema.sql. */
#ifndef EXAMPLES_DEVICES_PROCESSOR_H
#define EXAMPLES_DEVICES_PROCESSOR_H

#include <windrow/windrow.h>

/* Each borrows its argument. */
wr_table device_table(const char *name);
wr_processor device_processor(const wr_table *table);

#endif
