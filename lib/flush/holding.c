#include "flush/holding.h"

/* Each record is a copy of its wr_record, whose pointers only tell NULL from empty, then key and value. */
bool wr_holding_push(wr_holding *holding, const wr_record *record) {
    wr_buffer *records = &holding->records;
    if (holding->first > records->size / 2) {
        records->size -= holding->first;
        memmove(records->data, records->data + holding->first, records->size);
        holding->first = 0;
    }
    if (!wr_buffer_reserve(records, sizeof *record + record->key.size + record->value.size)) return false;
    wr_buffer_append(records, record, sizeof *record);
    wr_buffer_append(records, record->key.data, record->key.size);
    wr_buffer_append(records, record->value.data, record->value.size);
    holding->next_offset = record->offset + 1;
    holding->end_of_log = 0;
    return true;
}

wr_record wr_holding_next(const wr_holding *holding, size_t *place) {
    const char *at = holding->records.data + *place;
    wr_record record;
    memcpy(&record, at, sizeof record);
    if (record.key.data) record.key.data = at + sizeof record;
    if (record.value.data) record.value.data = at + sizeof record + record.key.size;
    *place += sizeof record + record.key.size + record.value.size;
    return record;
}
