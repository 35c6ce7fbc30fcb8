#include "targeting/page_lookup.h"

const char page_query[] = "SELECT id, entry, starts, ends FROM targeting.pages, LATERAL (" PAGE_PERIODS_SQL
                          " UNION ALL SELECT " PAGE_RECORD_SQL ", NULL, NULL) entries"
                          " WHERE id = ANY($1) AND record IS NOT NULL";

wr_status look_up_page(wr_cache_reader *reader, wr_text id, int64_t now_ms, const wr_cache_value **value) {
    return wr_cache_get(reader, id, now_ms, 0, value);
}
