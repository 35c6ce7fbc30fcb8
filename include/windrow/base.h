/* Statuses, errors and text: what every other header builds on.
 *
 * Unless a declaration or its header says otherwise:
 * - Ownership: arguments are borrowed for the call. What a `_create` makes, its `_destroy` frees.
 * - A `_destroy` accepts NULL, and is the last call on its object.
 * - Thread: any thread may call a function, but an object serves one at a time.
 * - Failures: a function that returns no status cannot fail. */
#ifndef WINDROW_BASE_H
#define WINDROW_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __cplusplus
#define WR_API extern "C" __attribute__((visibility("default")))
#else
#define WR_API __attribute__((visibility("default")))
#endif
#define WR_CHECKED __attribute__((warn_unused_result))
#define WR_PRINTF(format_at, arguments_at) __attribute__((format(printf, format_at, arguments_at)))

#define WR_STATUSES(X)                                                                                       \
    X(WR_OK, "ok")                                                                                           \
    X(WR_RETRY, "a passing failure")                                                                         \
    X(WR_NO_MEMORY, "out of memory")                                                                         \
    X(WR_BAD_RECORD, "a malformed record")                                                                   \
    X(WR_MISUSE, "a wrong setting or argument")                                                              \
    X(WR_TIMEOUT, "the deadline passed")                                                                     \
    X(WR_BUSY, "no room for now")                                                                            \
    X(WR_FAILED, "a failure that needs an operator")

#define WR_STATUS_NAME(name, text) name,
typedef enum wr_status { WR_STATUSES(WR_STATUS_NAME) } wr_status;
#undef WR_STATUS_NAME

/* Filled when a call fails. Every `wr_error *` parameter may be NULL. */
typedef struct wr_error {
    char message[1024];
} wr_error;

/* Borrowed bytes, not NUL-terminated. */
typedef struct wr_text {
    const char *data;
    size_t size;
} wr_text;

/* A bare tag has an empty value. A name may repeat, and the order of tags never matters. */
typedef struct wr_tag {
    wr_text name;
    wr_text value;
} wr_tag;

typedef enum wr_kind { WR_COUNTER, WR_GAUGE, WR_HISTOGRAM, WR_DISTINCT } wr_kind;

static inline wr_text wr_span(const void *data, size_t size) {
    wr_text text = {(const char *)data, size};
    return text;
}

static inline wr_text wr_str(const char *string) {
    return wr_span(string, strlen(string));
}

/* The text of a protobuf-c `bytes` field. */
#define wr_bytes(field) wr_span((field).data, (field).len)

/* Limits on input. Past one, the record or part becomes a dead letter that names it. */
enum {
    WR_MAX_RECORD_BYTES = 16 * 1024 * 1024,
    WR_MAX_KEY_BYTES = 1024,
    WR_MAX_NAME_BYTES = 1024, /* of a metric or a tag */
    WR_MAX_TAG_VALUE_BYTES = 8192,
    WR_MAX_TAGS = 128,
    WR_MAX_SERIES_BYTES = 32768, /* key, name and tags together */
};
#define WR_MAX_MAGNITUDE 1e200 /* of a value, so that no sum can overflow */
#define WR_MAX_WEIGHT 1e12

/* Statistics are lists of X(field, help), which make both the structs and the Prometheus text. */
#define WR_STATS_FIELD(name, help) uint64_t name;

/* Static strings. Any thread. */
WR_API const char *wr_version(void);
WR_API const char *wr_status_text(wr_status status);

#endif
