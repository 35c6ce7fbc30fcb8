/* The processor for metrics.proto. */
#include "base/error.h"
#include "codec/metrics.h"
#include "codec/split.h"

#include <stdckdint.h>
#include <stdlib.h>
#include <windrow/formats.h>

/* One row of the message's columns. */
typedef struct point {
    wr_text series;
    wr_value value;
    int64_t time_offset_ms;
} point;

static bool fits(size_t column_size, size_t point_count) {
    return column_size == 0 || column_size == point_count;
}

static wr_text series_at(const Windrow__Metrics *metrics, size_t index, size_t start) {
    return wr_span(metrics->series.data + start,
                   metrics->n_sizes ? metrics->sizes[index] : metrics->series.len);
}

static bool takes_member(wr_text series) {
    return series.data[0] == WR_KIND_LETTERS[WR_DISTINCT];
}

/* Columns that disagree leave no way to tell which value is whose, so the whole record fails. */
static wr_status check_columns(wr_partition *out, const Windrow__Metrics *metrics, size_t count) {
    if (metrics->series.len == 0) return wr_reject(out, "not a windrow.Metrics message: it has no series");
    if (!fits(metrics->n_integers, count) || !fits(metrics->n_reals, count) ||
        !fits(metrics->n_weights, count) || !fits(metrics->n_time_offsets_ms, count))
        return wr_reject(out, "a column must be empty or have one entry for each of the %zu points", count);

    size_t start = 0, members = 0, index = 0;
    for (; index < count; index++) {
        wr_text series = series_at(metrics, index, start);
        if (series.size == 0 || series.size > metrics->series.len - start) break;
        members += takes_member(series);
        start += series.size;
    }
    if (index != count || start != metrics->series.len)
        return wr_reject(out, "sizes must be above 0 and add up to the %zu bytes of series",
                         metrics->series.len);
    if (members != metrics->n_members)
        return wr_reject(out, "there are %zu members for %zu points of kind d", metrics->n_members, members);
    return WR_OK;
}

__attribute__((noinline)) static wr_status define_series(wr_partition *out, wr_series **series,
                                                         const wr_spelling *spelling) {
    static const char letters[] = WR_KIND_LETTERS;
    const char *letter = memchr(letters, spelling->head.data[0], sizeof letters - 1);
    if (!letter) return wr_reject(out, "a series must start with c, g, h or d for its kind");

    wr_text rest = wr_after(spelling->head, 1);
    wr_text name = wr_cut(&rest, '\0');
    if (name.size == 0) return wr_reject(out, "the series has no name");
    wr_tag tags[WR_MAX_TAGS];
    size_t count = 0;
    for (; rest.data; count++) {
        if (count == WR_MAX_TAGS)
            return wr_reject(out, "the series has more than the limit of %d tags", WR_MAX_TAGS);
        tags[count].name = wr_cut(&rest, '\0');
        if (!rest.data)
            return wr_reject(out, "a tag's name must be followed by NUL, even if it has no value");
        tags[count].value = wr_cut(&rest, '\0');
    }
    return wr_series_define(out, series, spelling, (wr_kind)(letter - letters), name, tags, count);
}

static wr_status apply_point(wr_partition *out, const Windrow__Metrics *metrics, const point *one,
                             wr_series *series) {
    if (metrics->time_ms || metrics->n_time_offsets_ms) {
        int64_t time_ms;
        if (ckd_add(&time_ms, metrics->time_ms, one->time_offset_ms))
            return wr_reject(out, "time_ms plus the point's offset overflows");
        WR_TRY(wr_set_time(out, time_ms, WR_MILLISECONDS));
    }
    if (one->value.real != 0 && one->value.integer != 0)
        return wr_reject(out, "the point has a value both in integers and in reals");

    wr_spelling spelling = {one->series, wr_str("")};
    if (!series) series = wr_series_find(out, &spelling); /* a point just before may have taught it */
    if (!series) WR_TRY(define_series(out, &series, &spelling));
    return wr_series_update(out, series, &one->value);
}

/* The dead letter holds the point as a message of its own, which can be sent again. */
__attribute__((noinline)) static wr_status end_rejected_point(wr_partition *out,
                                                              const Windrow__Metrics *metrics, point one) {
    ProtobufCBinaryData member = {one.value.member.size, (uint8_t *)one.value.member.data};
    Windrow__Metrics alone = WINDROW__METRICS__INIT;
    alone.series = (ProtobufCBinaryData){one.series.size, (uint8_t *)one.series.data};
    alone.integers = &one.value.integer, alone.n_integers = one.value.integer != 0;
    alone.reals = &one.value.real, alone.n_reals = one.value.real != 0;
    alone.weights = &one.value.weight, alone.n_weights = one.value.weight != 0;
    alone.time_offsets_ms = &one.time_offset_ms, alone.n_time_offsets_ms = metrics->n_time_offsets_ms != 0;
    alone.members = &member, alone.n_members = takes_member(one.series);
    alone.time_ms = metrics->time_ms;

    uint8_t *packed = malloc(windrow__metrics__get_packed_size(&alone));
    if (!packed) return WR_NO_MEMORY;
    wr_status status = wr_end_part(out, wr_span(packed, windrow__metrics__pack(&alone, packed)));
    free(packed);
    return status;
}

static void find_series(wr_partition *out, const Windrow__Metrics *metrics, size_t first, size_t start,
                        size_t count, wr_series **series) {
    wr_spelling spellings[WR_FIND_AT_ONCE];
    if (count > WR_FIND_AT_ONCE) count = WR_FIND_AT_ONCE;
    for (size_t i = 0; i < count; start += spellings[i++].head.size)
        spellings[i] = (wr_spelling){series_at(metrics, first + i, start), wr_str("")};
    wr_series_find_all(out, spellings, count, series);
}

__attribute__((flatten)) static wr_status read_metrics(wr_partition *out, const wr_record *record, void *) {
    if (record->value.size == 0) {
        wr_ignore(out);
        return WR_OK;
    }
    const Windrow__Metrics *metrics;
    WR_TRY(wr_unpack(out, record, &windrow__metrics__descriptor, (void *)&metrics));
    size_t count = metrics->n_sizes ? metrics->n_sizes : 1;
    WR_TRY(check_columns(out, metrics, count));

    wr_series *series[WR_FIND_AT_ONCE];
    for (size_t index = 0, start = 0, member = 0; index < count; index++) {
        if (index % WR_FIND_AT_ONCE == 0) find_series(out, metrics, index, start, count - index, series);
        point one = {
            .series = series_at(metrics, index, start),
            .value.integer = metrics->n_integers ? metrics->integers[index] : 0,
            .value.real = metrics->n_reals ? metrics->reals[index] : 0,
            .value.weight = metrics->n_weights ? metrics->weights[index] : 0,
            .time_offset_ms = metrics->n_time_offsets_ms ? metrics->time_offsets_ms[index] : 0,
        };
        start += one.series.size;
        if (takes_member(one.series)) {
            one.value.member = wr_bytes(metrics->members[member]);
            member++;
        }
        wr_status status = apply_point(out, metrics, &one, series[index % WR_FIND_AT_ONCE]);
        if (status == WR_OK)
            status = wr_end_part(out, record->value);
        else if (status == WR_BAD_RECORD)
            status = end_rejected_point(out, metrics, one);
        WR_TRY(status);
    }
    return WR_OK;
}

wr_processor wr_protobuf_processor(void) {
    return (wr_processor){.version = WR_PROCESSOR_VERSION, .record = read_metrics};
}
