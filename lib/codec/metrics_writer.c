#include "codec/metrics_writer.h"

#include "base/error.h"
#include "codec/metrics.h"

#include <math.h>
#include <stdlib.h>

enum { MAX_MEMBER_BYTES = 65536 };

/* A point among a writer's rows. Its series and its member follow, so it is not aligned. */
typedef struct row {
    int64_t integer, time_offset_ms;
    double real, weight;
    uint32_t series_size, member_size;
} row;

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

bool wr_metrics_writer_add(wr_metrics_writer *writer, const wr_point *point, int64_t time_ms) {
    if (writer->count == 0) writer->time_ms = time_ms;
    const wr_value *value = &point->value;
    row head = {.integer = value->integer,
                .time_offset_ms = time_ms - writer->time_ms,
                .real = value->real,
                .weight = value->weight,
                .series_size = (uint32_t)series_size(point),
                .member_size = point->kind == WR_DISTINCT ? (uint32_t)value->member.size : 0};
    size_t size = sizeof head + head.series_size + head.member_size;
    if (!wr_buffer_reserve(&writer->rows, size)) return false;

    char *to = mempcpy(writer->rows.data + writer->rows.size, &head, sizeof head);
    to = put_text(to, WR_KIND_LETTERS[point->kind], point->name);
    for (size_t i = 0; i < point->tag_count; i++)
        to = put_text(put_text(to, '\0', point->tags[i].name), '\0', point->tags[i].value);
    if (head.member_size) memcpy(to, value->member.data, head.member_size);
    writer->rows.size += size;
    writer->count++;
    return true;
}

/* Gives the message its columns, in one block that the caller frees. */
static void *allocate_columns(const wr_metrics_writer *writer, Windrow__Metrics *metrics) {
    size_t count = writer->count;
    /* The rows' bytes cover the numbers, the sizes and the series. */
    void *block = malloc(count * sizeof *metrics->members + writer->rows.size);
    if (!block) return NULL;
    metrics->members = block;
    metrics->integers = (int64_t *)(metrics->members + count);
    metrics->time_offsets_ms = metrics->integers + count;
    metrics->reals = (double *)(metrics->time_offsets_ms + count);
    metrics->weights = metrics->reals + count;
    metrics->sizes = (uint32_t *)(metrics->weights + count);
    metrics->series.data = (uint8_t *)(metrics->sizes + count);
    return block;
}

/* A column of numbers stays empty unless one of them is not 0. */
static void fill_columns(const wr_metrics_writer *writer, Windrow__Metrics *metrics) {
    size_t count = writer->count;
    uint8_t *at = (uint8_t *)writer->rows.data;
    for (size_t i = 0; i < count; i++) {
        row head;
        memcpy(&head, at, sizeof head);
        uint8_t *series = at + sizeof head, *member = series + head.series_size;
        at = member + head.member_size;
        if ((metrics->integers[i] = head.integer) != 0) metrics->n_integers = count;
        if ((metrics->time_offsets_ms[i] = head.time_offset_ms) != 0) metrics->n_time_offsets_ms = count;
        if ((metrics->reals[i] = head.real) != 0) metrics->n_reals = count;
        if ((metrics->weights[i] = head.weight) != 0) metrics->n_weights = count;
        metrics->sizes[i] = head.series_size;
        memcpy(metrics->series.data + metrics->series.len, series, head.series_size);
        metrics->series.len += head.series_size;
        if (*series == WR_KIND_LETTERS[WR_DISTINCT])
            metrics->members[metrics->n_members++] = (ProtobufCBinaryData){head.member_size, member};
    }
    metrics->n_sizes = count > 1 ? count : 0;
    metrics->time_ms = writer->time_ms;
}

bool wr_metrics_writer_pack(const wr_metrics_writer *writer, wr_buffer *packed) {
    Windrow__Metrics metrics = WINDROW__METRICS__INIT;
    void *columns = allocate_columns(writer, &metrics);
    if (!columns) return false;
    fill_columns(writer, &metrics);
    wr_buffer_truncate(packed, 0);
    bool fits = wr_buffer_reserve(packed, windrow__metrics__get_packed_size(&metrics));
    if (fits) packed->size = windrow__metrics__pack(&metrics, (uint8_t *)packed->data);
    free(columns);
    return fits;
}

void wr_metrics_writer_free(wr_metrics_writer *writer) {
    wr_buffer_free(&writer->rows);
    *writer = (wr_metrics_writer){0};
}
