/* How pages come from Postgres and out of the cache. A benchmark puts a one-level cache in its place. */
#ifndef EXAMPLES_TARGETING_PAGE_LOOKUP_H
#define EXAMPLES_TARGETING_PAGE_LOOKUP_H

#include <windrow/cache.h>

/* A page's record with each content as text, so that answers carry its numbers as they were written. */
#define PAGE_RECORD_SQL                                                                                      \
    "(record || jsonb_build_object('contents', "                                                             \
    "(SELECT jsonb_object_agg(key, value::text) FROM jsonb_each(record -> 'contents'))))::text"

/* The index, start and end of each of its rules that has a period. */
#define PAGE_PERIODS_SQL                                                                                     \
    "SELECT (n - 1)::text AS entry, "                                                                        \
    "timestamptz 'epoch' + (rule ->> 'start_ms')::bigint * interval '1 ms' AS starts, "                      \
    "timestamptz 'epoch' + (rule ->> 'end_ms')::bigint * interval '1 ms' AS ends "                           \
    "FROM jsonb_array_elements(record -> 'rules') WITH ORDINALITY rules (rule, n) "                          \
    "WHERE rule ?| '{start_ms,end_ms}'"

/* Gives the entries of both kinds. */
extern const char page_query[];

/* As wr_cache_get, without waiting. */
wr_status look_up_page(wr_cache_reader *reader, wr_text id, int64_t now_ms, const wr_cache_value **value);

#endif
