/* App ids, and the topic that each app may have to itself. */
#ifndef EXAMPLES_COMMON_APPS_H
#define EXAMPLES_COMMON_APPS_H

#include <windrow/windrow.h>

enum { MAX_APP_ID_BYTES = 100, TOPIC_NAME_BYTES = 250 };
#define APP_PLACEHOLDER "{app}"

/* 1 to 100 letters, digits, dots, underscores and hyphens, so that each id can name a topic. */
bool is_app_id(wr_text text);

/* Writes `pattern` with the app in place of its "{app}", if it has one. False if Kafka would not take the
 * result as a topic's name. */
bool topic_of_app(char out[TOPIC_NAME_BYTES], const char *pattern, const char *app);

#endif
