/* The calls by which a processor stages keyed rows. Each value is checked here, before it can merge. */
#include "base/error.h"
#include "partition/effects.h"
#include "partition/partition.h"

#include <endian.h>
#include <math.h>

#define DAY_US INT64_C(86400000000)
#define YEAR_1_US INT64_C(-62135596800000000)
#define YEAR_10000_US INT64_C(253402300800000000)

/* Its key follows its values, and then their texts. The stage may move, so it holds no pointer. */
typedef struct staged_change {
    wr_change change;
    size_t size, count;
    bool is_tied; /* to the one before */
    wr_datum values[];
} staged_change;

wr_text wr_valid_prefix(wr_text text) {
    return wr_span(text.data, wr_text_storable_size(text));
}

static bool is_among(wr_text labels, wr_text text) {
    for (const char *at = labels.data; at < labels.data + labels.size; at += strlen(at) + 1)
        if (wr_text_equal(wr_str(at), text)) return true;
    return false;
}

static const char *text_fault(const wr_known_table *table, const wr_known_column *column, wr_text text) {
    if (!wr_text_is_storable(text)) return "is not UTF-8, or holds NUL";
    if (column->type == WR_JSON) return table->is_json(text) ? NULL : "is not JSON that Postgres takes";
    if (column->labels.data) return is_among(column->labels, text) ? NULL : "is not a label of its enum";
    if (column->most_characters == 0 || text.size <= column->most_characters) return NULL;
    size_t characters = 0;
    for (size_t i = 0; i < text.size; i++) characters += (text.data[i] & 0xC0) != 0x80;
    return characters > column->most_characters ? "is longer than the column" : NULL;
}

static const char *fault_of(const wr_known_table *table, const wr_known_column *column,
                            const wr_datum *value) {
    static const char outside[] = "is outside the column's range";
    switch (value->type) {
    case WR_NULL:
        return column->is_required ? "is NULL, which the column does not allow" : NULL;
    case WR_BOOLEAN:
        return value->integer == 0 || value->integer == 1 ? NULL : outside;
    case WR_INTEGER:
        return value->integer >= column->least && value->integer <= column->most ? NULL : outside;
    case WR_REAL:
        if (!isfinite(value->real)) return "is not a finite number";
        return value->real == 0 ||
                       (fabs(value->real) >= column->smallest && fabs(value->real) < column->beyond)
                   ? NULL
                   : outside;
    case WR_TIME:
        if (column->is_date && value->integer % DAY_US) return "is not midnight UTC, which a date must be";
        return value->integer >= YEAR_1_US && value->integer < YEAR_10000_US
                   ? NULL
                   : "is not a time between the years 1 and 9999, in microseconds";
    case WR_UUID:
        return value->text.size == 16 ? NULL : "is not of 16 bytes";
    case WR_TEXT:
    case WR_JSON:
        return text_fault(table, column, value->text);
    default:
        return NULL;
    }
}

static wr_status check_values(wr_partition *out, const wr_known_table *table, const wr_datum *values,
                              size_t count) {
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++) {
        const wr_known_column *column = &table->columns[i];
        if (values[i].type != WR_NULL && values[i].type != column->type)
            return out->failure =
                       wr_fail(&out->context->reason, WR_MISUSE,
                               "the value for %s.%s is not of the declared type", table->name, column->name);
        bytes += wr_type_is_text(values[i].type) ? values[i].text.size : sizeof(int64_t);
        int limit = i < table->key_count ? WR_MAX_ROW_KEY_BYTES : WR_MAX_RECORD_BYTES;
        if (bytes > (size_t)limit)
            return wr_reject(out, "the %s of %s is over the limit of %d bytes",
                             i < table->key_count ? "key" : "row", table->name, limit);
        const char *fault = fault_of(table, column, &values[i]);
        if (fault) return wr_reject(out, "the value for %s.%s %s", table->name, column->name, fault);
    }
    return WR_OK;
}

static void append_key(wr_buffer *out, const wr_datum *value) {
    if (value->type != WR_TEXT && value->type != WR_UUID) {
        uint64_t word = htobe64(value->type == WR_BYTES ? value->text.size
                                                        : (uint64_t)value->integer ^ UINT64_C(1) << 63);
        wr_buffer_append(out, &word, sizeof word);
    }
    if (wr_type_is_text(value->type)) wr_buffer_append(out, value->text.data, value->text.size);
    if (value->type == WR_TEXT) wr_buffer_append(out, "", 1);
}

static wr_status stage(wr_partition *out, size_t place, bool is_delete, const wr_datum *values,
                       size_t count) {
    const wr_outputs *outputs = out->context->outputs;
    if (out->failure != WR_OK) return out->failure;
    const wr_known_table *table = outputs && place < outputs->table_count ? &outputs->tables[place] : NULL;
    if (!table || count != (is_delete ? table->key_count : table->column_count))
        return out->failure = wr_fail(&out->context->reason, WR_MISUSE,
                                      "the processor declares no table %zu with %zu %s", place, count,
                                      is_delete ? "key columns" : "columns");
    if (out->time_ns == 0) return wr_set_time(out, out->record->timestamp_ms, WR_MILLISECONDS);
    WR_TRY(check_values(out, table, values, count));
    wr_effects *effects = wr_effects_of(out);
    if (!effects) return WR_NO_MEMORY;

    wr_buffer *changes = &effects->changes;
    int64_t offset = out->record->offset;
    uint64_t rank =
        effects->has_rank ? effects->rank : (uint64_t)offset << 16 | (uint16_t)out->assignment.partition;
    staged_change header = {{{(uint64_t)out->time_ns, rank}, offset, (uint32_t)place, is_delete, {0}},
                            .count = count};
    size_t start = changes->size;
    wr_buffer_append(changes, &header, sizeof header);
    wr_buffer_append(changes, values, count * sizeof *values);
    size_t key_start = changes->size;
    for (size_t i = 0; i < table->key_count; i++) append_key(changes, &values[i]);
    header.change.key.size = changes->size - key_start;
    for (size_t i = 0; i < count; i++)
        if (wr_type_is_text(values[i].type))
            wr_buffer_append(changes, values[i].text.data, values[i].text.size);
    wr_buffer_append(changes, &(uint64_t){0}, -changes->size % alignof(staged_change));
    if (changes->failed) {
        wr_buffer_truncate(changes, start);
        return out->failure = WR_NO_MEMORY;
    }
    header.size = changes->size - start;
    memcpy(changes->data + start, &header, sizeof header);
    return WR_OK;
}

wr_status wr_upsert(wr_partition *out, size_t table, const wr_datum *values, size_t count) {
    return stage(out, table, false, values, count);
}

wr_status wr_delete(wr_partition *out, size_t table, const wr_datum *key, size_t count) {
    return stage(out, table, true, key, count);
}

void wr_tie(wr_partition *out) {
    wr_effects *effects = out->effects;
    for (bool follows = false; effects && effects->untied_from < effects->changes.size; follows = true) {
        staged_change *staged = (staged_change *)(effects->changes.data + effects->untied_from);
        staged->is_tied = follows;
        effects->untied_from += staged->size;
    }
}

void wr_set_rank(wr_partition *out, uint64_t rank) {
    if (!wr_effects_of(out)) return;
    out->effects->rank = rank;
    out->effects->has_rank = true;
}

static void point_at_texts(staged_change *staged) {
    staged->change.key.data = (const char *)(staged->values + staged->count);
    const char *at = staged->change.key.data + staged->change.key.size;
    for (wr_datum *value = staged->values; value < staged->values + staged->count; value++) {
        if (!wr_type_is_text(value->type)) continue;
        value->text.data = at;
        at += value->text.size;
    }
}

wr_status wr_effects_settle(wr_effects *effects, const wr_outputs *outputs, uint64_t seed) {
    while (effects->settled_bytes < effects->changes.size) {
        staged_change *staged = (staged_change *)(effects->changes.data + effects->settled_bytes);
        point_at_texts(staged);
        wr_merged_row *row = wr_keyed_map_apply(&effects->rows, &outputs->tables[staged->change.table],
                                                &staged->change, staged->values, seed);
        if (!row) return WR_NO_MEMORY;
        if (staged->is_tied) wr_keyed_map_tie(&effects->rows, effects->last_settled, row);
        effects->last_settled = row;
        effects->settled_bytes += staged->size;
    }
    effects->changes.size = effects->settled_bytes = effects->untied_from = 0;
    effects->record_start.change_bytes = effects->part_start.change_bytes = 0;
    return WR_OK;
}
