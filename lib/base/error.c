#include "base/error.h"

const char *wr_version(void) {
    return WR_VERSION;
}

const char *wr_status_text(wr_status status) {
#define STATUS_TEXT(name, text) [name] = (text),
    static const char *const texts[] = {WR_STATUSES(STATUS_TEXT)};
    return (size_t)status < sizeof texts / sizeof *texts ? texts[status] : "an unknown status";
}

wr_status wr_fail(wr_error *error, wr_status status, const char *format, ...) {
    if (!error) return status;
    wr_error written; /* an argument may be the old message */
    WR_FORMAT_ARGUMENTS(written.message, format);
    *error = written;
    return status;
}

wr_status wr_fail_no_memory(wr_error *error) {
    return wr_fail(error, WR_NO_MEMORY, "%s", wr_status_text(WR_NO_MEMORY));
}
