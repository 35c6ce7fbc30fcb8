/* A one-level cache of pages: it holds only the rules that were valid as it loaded them, and expires when any
 * rule starts or ends. It keeps the batching, and the single load for concurrent misses. */
#include "targeting/page_lookup.h"

enum { MAX_GENERATIONS = 9 };

/* A key is the page's id, and a + for each time that it has expired. */
const char page_query[] =
    "SELECT key, entry, NULL::timestamptz, expiry"
    "  FROM unnest($1::text[]) key JOIN targeting.pages ON id = rtrim(key, '+') COLLATE \"C\", LATERAL ("
    "       SELECT array_agg(entry) FILTER (WHERE tstzrange(starts, ends) @> now()) AS valid,"
    "              least(min(starts) FILTER (WHERE starts > now()), min(ends) FILTER (WHERE ends > now()))"
    "              AS expiry FROM (" PAGE_PERIODS_SQL ") periods) at_present,"
    "       unnest(valid || " PAGE_RECORD_SQL ") entry";

/* An expired page is asked for under its next key, which makes a true miss. */
wr_status look_up_page(wr_cache_reader *reader, wr_text id, int64_t now_ms, const wr_cache_value **value) {
    char key[WR_MAX_KEY_BYTES];
    memcpy(key, id.data, id.size);
    memset(key + id.size, '+', MAX_GENERATIONS);
    for (size_t generation = 0;; generation++) {
        wr_status status = wr_cache_get(reader, wr_span(key, id.size + generation), now_ms, 0, value);
        if (status != WR_OK || (*value)->count > 0 || generation == MAX_GENERATIONS) return status;
    }
}
