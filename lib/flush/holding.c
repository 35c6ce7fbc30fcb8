#include "flush/holding.h"

/* Each record is a wr_held_record, whose pointers only tell NULL from empty, then key, value and headers. */
bool wr_holding_push(wr_holding *holding, wr_source *source, const wr_record *record) {
    wr_buffer *records = &holding->records;
    if (holding->first > records->size / 2) {
        records->size -= holding->first;
        memmove(records->data, records->data + holding->first, records->size);
        holding->first = 0;
    }
    wr_held_record held = {.record = *record};
    size_t start = records->size;
    wr_buffer_append(records, &held, sizeof held);
    wr_buffer_append(records, record->key.data, record->key.size);
    wr_buffer_append(records, record->value.data, record->value.size);
    size_t headers_start = records->size;
    if (source->copy_headers) source->copy_headers(source, records);
    if (records->failed) return false;
    held.headers.size = records->size - headers_start;
    memcpy(records->data + start, &held, sizeof held);
    holding->next_offset = record->offset + 1;
    holding->end_of_log = 0;
    return true;
}

wr_held_record wr_holding_next(const wr_holding *holding, size_t *place) {
    wr_held_record held;
    memcpy(&held, holding->records.data + *place, sizeof held);
    const char *key = holding->records.data + *place + sizeof held;
    if (held.record.key.data) held.record.key.data = key;
    if (held.record.value.data) held.record.value.data = key + held.record.key.size;
    held.headers.data = key + held.record.key.size + held.record.value.size;
    *place += sizeof held + held.record.key.size + held.record.value.size + held.headers.size;
    return held;
}
