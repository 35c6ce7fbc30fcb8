/* The events in a record's value: JSON objects, alone, in an array or one after another. */
#ifndef EXAMPLES_DEVICES_EVENT_H
#define EXAMPLES_DEVICES_EVENT_H

#include <jansson.h>
#include <windrow/windrow.h>

typedef enum event_field { DEVICE, TOKEN, TIME_MS, METADATA, REMOVED, EVENT_FIELDS } event_field;

typedef struct event {
    wr_text text;
    json_t *fields[EVENT_FIELDS]; /* NULL where absent or null */
    wr_text metadata;             /* as it was spelt, so that no number is rounded */
    wr_status status;             /* of the reading; a failure was told to wr_reject */
} event;

/* Takes the next event off `rest`; false at the end. After malformed JSON it goes on at the start of a
 * line. The caller clears the event. */
bool event_read(event *next, wr_text *rest, wr_partition *out);
void event_clear(event *self);

#endif
