#include "codec/metrics_writer.h"

#include "base/error.h"
#include "codec/metrics.h"

#include <math.h>
#include <stdlib.h>

enum {
    NUMBER_BYTES = 8,
    POINT_OVERHEAD_BYTES = 40, /* a point's share of the columns of numbers */
    MAX_MEMBER_BYTES = 65536,
};

static wr_status check_text(const char *what, wr_text text, int limit, wr_error *error) {
    if (text.size > (size_t)limit)
        return wr_fail(error, WR_BAD_RECORD, "%s is longer than the limit of %d bytes", what, limit);
    if (text.size && memchr(text.data, '\0', text.size))
        return wr_fail(error, WR_BAD_RECORD, "%s holds a NUL byte", what);
    return WR_OK;
}

static wr_status check_value(const wr_value *value, wr_error *error) {
    if (value->level != WR_LEVEL_NONE) return wr_fail(error, WR_MISUSE, "a level cannot be sent");
    if (value->real != 0 && value->integer != 0)
        return wr_fail(error, WR_MISUSE, "a value is an integer or a real, not both");
    if (!(fabs(value->real) <= WR_MAX_MAGNITUDE))
        return wr_fail(error, WR_BAD_RECORD, "the value must be finite, and at most %g", WR_MAX_MAGNITUDE);
    if (!(value->weight >= 0 && value->weight <= WR_MAX_WEIGHT))
        return wr_fail(error, WR_BAD_RECORD, "the weight must be from 0 to %g", WR_MAX_WEIGHT);
    if (value->member.size > MAX_MEMBER_BYTES)
        return wr_fail(error, WR_BAD_RECORD, "the member is longer than the limit of %d bytes",
                       MAX_MEMBER_BYTES);
    return WR_OK;
}

static size_t series_size(const wr_point *point) {
    size_t size = 1 + point->name.size;
    for (size_t i = 0; i < point->tag_count; i++)
        size += 2 + point->tags[i].name.size + point->tags[i].value.size;
    return size;
}

wr_status wr_metrics_check(const wr_point *point, wr_error *error) {
    if ((unsigned)point->kind > WR_DISTINCT) return wr_fail(error, WR_MISUSE, "the point's kind is unknown");
    if (point->name.size == 0) return wr_fail(error, WR_BAD_RECORD, "the point has no name");
    if (point->time_ms < 0) return wr_fail(error, WR_BAD_RECORD, "the point's time is negative");
    if (point->key.size > WR_MAX_KEY_BYTES)
        return wr_fail(error, WR_BAD_RECORD, "the key is longer than the limit of %d bytes",
                       WR_MAX_KEY_BYTES);
    if (point->tag_count > WR_MAX_TAGS)
        return wr_fail(error, WR_BAD_RECORD, "the point has more than the limit of %d tags", WR_MAX_TAGS);
    WR_TRY(check_text("the name", point->name, WR_MAX_NAME_BYTES, error));
    for (size_t i = 0; i < point->tag_count; i++) {
        WR_TRY(check_text("a tag's name", point->tags[i].name, WR_MAX_NAME_BYTES, error));
        WR_TRY(check_text("a tag's value", point->tags[i].value, WR_MAX_TAG_VALUE_BYTES, error));
    }
    if (point->key.size + series_size(point) > WR_MAX_SERIES_BYTES)
        return wr_fail(error, WR_BAD_RECORD, "key, name and tags are longer than the limit of %d bytes",
                       WR_MAX_SERIES_BYTES);
    return check_value(&point->value, error);
}

static char *put_text(char *to, char before, wr_text text) {
    *to++ = before;
    return text.size ? mempcpy(to, text.data, text.size) : to;
}

/* Makes room for entry `index` if the column will need one, and fills any gap before it with zeros. */
static bool prepare_column(wr_buffer *column, size_t index, bool needed) {
    if (!needed && column->size == 0) return true;
    size_t gap = index * NUMBER_BYTES - column->size;
    if (!wr_buffer_reserve(column, gap + NUMBER_BYTES)) return false;
    if (gap) memset(column->data + column->size, 0, gap);
    column->size += gap;
    return true;
}

static void put_number(wr_buffer *column, const void *number, bool needed) {
    if (needed || column->size) wr_buffer_append(column, number, NUMBER_BYTES);
}

bool wr_metrics_writer_add(wr_metrics_writer *writer, const wr_point *point, int64_t time_ms) {
    if (writer->count == 0) writer->time_ms = time_ms;
    const wr_value *value = &point->value;
    int64_t offset_ms = time_ms - writer->time_ms;
    uint32_t size = (uint32_t)series_size(point);
    bool distinct = point->kind == WR_DISTINCT;
    size_t member_size = distinct ? value->member.size : 0;

    if (!wr_buffer_reserve(&writer->series, size) || !wr_buffer_reserve(&writer->sizes, sizeof size) ||
        !prepare_column(&writer->integers, writer->count, value->integer != 0) ||
        !prepare_column(&writer->reals, writer->count, value->real != 0) ||
        !prepare_column(&writer->weights, writer->count, value->weight != 0) ||
        !prepare_column(&writer->time_offsets_ms, writer->count, offset_ms != 0) ||
        !wr_buffer_reserve(&writer->member_sizes, distinct ? sizeof member_size : 0) ||
        !wr_buffer_reserve(&writer->members, member_size))
        return false;

    char *to = put_text(writer->series.data + writer->series.size, WR_KIND_LETTERS[point->kind], point->name);
    for (size_t i = 0; i < point->tag_count; i++)
        to = put_text(put_text(to, '\0', point->tags[i].name), '\0', point->tags[i].value);
    writer->series.size += size;
    wr_buffer_append(&writer->sizes, &size, sizeof size);
    put_number(&writer->integers, &value->integer, value->integer != 0);
    put_number(&writer->reals, &value->real, value->real != 0);
    put_number(&writer->weights, &value->weight, value->weight != 0);
    put_number(&writer->time_offsets_ms, &offset_ms, offset_ms != 0);
    if (distinct) {
        wr_buffer_append(&writer->member_sizes, &member_size, sizeof member_size);
        wr_buffer_append(&writer->members, value->member.data, member_size);
    }
    writer->count++;
    writer->bytes += size + member_size + POINT_OVERHEAD_BYTES;
    return true;
}

static bool list_members(const wr_metrics_writer *writer, Windrow__Metrics *metrics) {
    const size_t *sizes = (const size_t *)writer->member_sizes.data;
    metrics->n_members = writer->member_sizes.size / sizeof *sizes;
    if (metrics->n_members == 0) return true;
    metrics->members = calloc(metrics->n_members, sizeof *metrics->members);
    if (!metrics->members) return false;
    for (size_t i = 0, start = 0; i < metrics->n_members; start += sizes[i++])
        metrics->members[i] =
            (ProtobufCBinaryData){sizes[i], (uint8_t *)(sizes[i] ? writer->members.data + start : "")};
    return true;
}

bool wr_metrics_writer_pack(const wr_metrics_writer *writer, wr_buffer *packed) {
    Windrow__Metrics metrics = WINDROW__METRICS__INIT;
    metrics.series = (ProtobufCBinaryData){writer->series.size, (uint8_t *)writer->series.data};
    metrics.sizes = (uint32_t *)writer->sizes.data;
    metrics.n_sizes = writer->count > 1 ? writer->count : 0;
    metrics.integers = (int64_t *)writer->integers.data;
    metrics.n_integers = writer->integers.size / NUMBER_BYTES;
    metrics.reals = (double *)writer->reals.data;
    metrics.n_reals = writer->reals.size / NUMBER_BYTES;
    metrics.weights = (double *)writer->weights.data;
    metrics.n_weights = writer->weights.size / NUMBER_BYTES;
    metrics.time_offsets_ms = (int64_t *)writer->time_offsets_ms.data;
    metrics.n_time_offsets_ms = writer->time_offsets_ms.size / NUMBER_BYTES;
    metrics.time_ms = writer->time_ms;

    wr_buffer_truncate(packed, 0);
    bool fits = list_members(writer, &metrics) &&
                wr_buffer_reserve(packed, windrow__metrics__get_packed_size(&metrics));
    if (fits) packed->size = windrow__metrics__pack(&metrics, (uint8_t *)packed->data);
    free(metrics.members);
    return fits;
}

void wr_metrics_writer_free(wr_metrics_writer *writer) {
    wr_buffer *columns[] = {&writer->series,       &writer->sizes,   &writer->integers,
                            &writer->reals,        &writer->weights, &writer->time_offsets_ms,
                            &writer->member_sizes, &writer->members};
    for (size_t i = 0; i < sizeof columns / sizeof(wr_buffer *); i++) wr_buffer_free(columns[i]);
    *writer = (wr_metrics_writer){0};
}
