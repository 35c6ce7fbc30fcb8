/* The calls by which a processor stages updates. */
#include "partition/partition.h"

#include "base/error.h"

#include <inttypes.h>
#include <math.h>
#include <stdckdint.h>

static wr_status out_of_memory(wr_partition *out) {
    return out->failure = WR_NO_MEMORY;
}

__attribute__((cold, noinline)) static wr_status reject_time(wr_partition *out, int64_t time,
                                                             wr_time_unit unit) {
    static const char *const names[] = {"seconds", "milliseconds", "microseconds", "nanoseconds"};
    int64_t earliest = WR_EARLIEST_MS / 1000, latest = WR_LATEST_MS / 1000;
    for (int likely = WR_SECONDS; likely <= WR_NANOSECONDS; likely++) {
        if (time >= earliest && time < latest)
            return wr_reject(out, "the time %" PRId64 " in %s is not between 1973 and 2200; it looks like %s",
                             time, names[unit], names[likely]);
        if (likely < WR_NANOSECONDS) earliest *= 1000, latest *= 1000;
    }
    return wr_reject(out,
                     "the time %" PRId64
                     " in %s is not between 1973 and 2200, in any unit; it may be unset or have overflowed",
                     time, names[unit]);
}

wr_status wr_set_time(wr_partition *out, int64_t time, wr_time_unit unit) {
    static const int64_t ns_per_unit[] = {1000000000, 1000000, 1000, 1};
    if (unit > WR_NANOSECONDS) return wr_reject(out, "the time has an unknown unit");
    int64_t time_ns;
    if (ckd_mul(&time_ns, time, ns_per_unit[unit]) || time_ns < WR_EARLIEST_MS * WR_NS_PER_MS ||
        time_ns >= WR_LATEST_MS * WR_NS_PER_MS)
        return reject_time(out, time, unit);
    out->time_ns = time_ns;
    return WR_OK;
}

static wr_status reject_key(wr_partition *out, size_t size) {
    return wr_reject(out, "the key's length as text is %zu, over the limit of %d", size, WR_MAX_KEY_BYTES);
}

wr_status wr_set_key(wr_partition *out, wr_text key) {
    if (key.size && !wr_text_equal(key, out->record->key) && wr_header(out, WR_FIXED_KEY_HEADER).data)
        return wr_reject(out, "the record's key is that of its sender, and its content may not name another");
    if (key.size > WR_MAX_KEY_BYTES) return reject_key(out, key.size);
    char *copy = wr_arena_allocate(&out->context->arena, key.size);
    if (!copy) return out_of_memory(out);
    if (key.size) memcpy(copy, key.data, key.size);
    out->key = wr_span(copy, key.size);
    out->key_seed = wr_text_hash(key, 0) ^ out->context->seed;
    out->stored_key.data = NULL;
    return WR_OK;
}

/* Any key is kept, and no two become one: text that looks like the hex form is put in hex too. */
static wr_status make_stored_key(wr_partition *out) {
    wr_text key = out->key;
    char *text = out->context->hex_key;
    if (key.size > WR_MAX_KEY_BYTES) return reject_key(out, key.size);
    bool looks_like_hex = key.size >= 2 && key.data[0] == '\\' && key.data[1] == 'x';
    if (!looks_like_hex && (wr_copy_plain(text, key) || wr_text_is_storable(key))) {
        out->stored_key = key.size ? key : wr_span(text, 0);
        return WR_OK;
    }
    size_t size = 2 + 2 * key.size;
    if (size > WR_MAX_KEY_BYTES) return reject_key(out, size);
    text[0] = '\\', text[1] = 'x';
    for (size_t i = 0; i < key.size; i++) {
        text[2 + 2 * i] = "0123456789abcdef"[(uint8_t)key.data[i] >> 4];
        text[3 + 2 * i] = "0123456789abcdef"[key.data[i] & 15];
    }
    out->stored_key = wr_span(text, size);
    return WR_OK;
}

static inline wr_status stage_identity(wr_partition *out, wr_kind kind, wr_text name, const wr_tag *tags,
                                       size_t tag_count) {
    if (out->failure != WR_OK) return out->failure;
    if (kind > WR_DISTINCT) return wr_reject(out, "the metric has an unknown kind");
    if (!out->stored_key.data) WR_TRY(make_stored_key(out));
    return out->failure = wr_identity_append(&out->identities, kind, out->stored_key, name, tags, tag_count,
                                             &out->context->reason);
}

/* Unless one partition has the whole key, this record must have set the level before. Finished parts are
 * indexed once, so that a record of many lines stays linear; the current part may yet be undone. */
__attribute__((noinline)) static wr_status check_level_change(wr_partition *out, const wr_staged *change) {
    if (out->topic_partitions <= 1 || (out->record->key.size > 0 && !wr_header(out, WR_SPREAD_HEADER).data))
        return WR_OK;
    wr_text identity = wr_staged_identity(out, change);
    wr_context *context = out->context;
    const wr_staged *updates = (const wr_staged *)(out->staged.data + out->record_start);
    size_t finished = (out->part_start - out->record_start) / sizeof *updates;
    for (size_t i = (out->staged.size - out->record_start) / sizeof *updates; i-- > finished;)
        if (updates[i].level == WR_LEVEL_SET && wr_text_equal(wr_staged_identity(out, &updates[i]), identity))
            return WR_OK;
    for (; context->levels_seen < finished; context->levels_seen++) {
        const wr_staged *update = &updates[context->levels_seen];
        if (update->level == WR_LEVEL_SET &&
            !wr_map_find_or_add(&context->levels_set, wr_staged_identity(out, update), context->seed))
            return out_of_memory(out);
    }
    if (wr_map_find(&context->levels_set, identity, (uint32_t)wr_text_hash(identity, context->seed)))
        return WR_OK;
    return wr_reject(out, "a signed gauge changes the last value, which no one partition knows when records "
                          "have no key, or their key is spread; key the records, turn spread_hot_keys off, "
                          "or send an absolute value first in the same record");
}

__attribute__((noinline)) static wr_status make_unusual_sample(wr_partition *out, wr_sample *sample,
                                                               wr_kind kind, const wr_value *value) {
    if (out->time_ns == 0) return reject_time(out, out->record->timestamp_ms, WR_MILLISECONDS);
    if (kind == WR_DISTINCT) {
        sample->member_hash = wr_distinct_hash(value->member);
        sample->value = 0;
        sample->is_whole = false;
        return WR_OK;
    }
    bool weighted = value->weight != 0 && value->weight != 1 && kind != WR_GAUGE;
    bool large = value->is_unsigned && value->integer < 0;
    if (value->real == 0 && !weighted && !large) return WR_OK;

    double number = large ? (double)(uint64_t)value->integer : value->real + (double)value->integer;
    double weight = weighted ? value->weight : 1;
    if (!isfinite(number)) return wr_reject(out, "the value is not a finite number");
    if (fabs(number) > WR_MAX_MAGNITUDE)
        return wr_reject(out, "the value is over the limit of %g in magnitude", WR_MAX_MAGNITUDE);
    if (!(weight > 0 && weight <= WR_MAX_WEIGHT))
        return wr_reject(out, "the weight, 1 / sample rate, is not above 0 and within the limit of %g",
                         WR_MAX_WEIGHT);
    wr_sample_set_real(sample, number, weight);
    int64_t exact; /* a double would round an integer above 2^53 */
    if (large && !weighted)
        sample->whole = value->integer, sample->is_large = true;
    else if (!large && value->real == 0 && weight == (double)(int64_t)weight &&
             !ckd_mul(&exact, value->integer, (int64_t)weight))
        sample->whole = exact, sample->is_whole = true;
    if (kind == WR_HISTOGRAM)
        sample->weight = weight;
    else
        sample->value *= weight;
    return WR_OK;
}

__attribute__((always_inline)) static inline wr_status make_sample(wr_partition *out, wr_sample *sample,
                                                                   wr_kind kind, const wr_value *value) {
    sample->whole = value->integer;
    sample->value = (double)value->integer;
    sample->weight = 1;
    sample->time_ns = out->time_ns;
    sample->offset = out->record->offset;
    sample->is_whole = true;
    sample->is_large = false;
    bool is_plain_integer =
        value->real == 0 && value->weight == 0 && !value->is_unsigned && kind != WR_DISTINCT;
    if (__builtin_expect(is_plain_integer && out->time_ns != 0, 1)) return WR_OK;
    wr_value copy = *value; /* so that an inlining caller's can stay in registers */
    return make_unusual_sample(out, sample, kind, &copy);
}

__attribute__((always_inline)) static inline wr_status stage(wr_partition *out, wr_kind kind,
                                                             wr_spelt_series *spelt, size_t identity_at,
                                                             size_t identity_size, const wr_value *value) {
    if (!wr_buffer_reserve(&out->staged, sizeof(wr_staged))) return out_of_memory(out);
    wr_staged *staged = (wr_staged *)(out->staged.data + out->staged.size);
    WR_TRY(make_sample(out, &staged->sample, kind, value));
    staged->spelt = spelt;
    staged->kind = (uint8_t)kind;
    staged->identity_at = identity_at;
    staged->identity_size = (uint32_t)identity_size;
    staged->level = kind == WR_GAUGE ? value->level : WR_LEVEL_NONE;
    if (staged->level == WR_LEVEL_CHANGE) WR_TRY(check_level_change(out, staged));
    out->staged.size += sizeof *staged;
    return WR_OK;
}

__attribute__((always_inline)) static inline wr_status update(wr_partition *out, wr_kind kind, wr_text name,
                                                              const wr_tag *tags, size_t tag_count,
                                                              const wr_value *value) {
    size_t identity_at = out->identities.size;
    WR_TRY(stage_identity(out, kind, name, tags, tag_count));
    return stage(out, kind, NULL, identity_at, out->identities.size - identity_at, value);
}

wr_status wr_update(wr_partition *out, wr_kind kind, wr_text name, const wr_tag *tags, size_t tag_count,
                    const wr_value *value) {
    return update(out, kind, name, tags, tag_count, value);
}

wr_status wr_count(wr_partition *out, wr_text name, const wr_tag *tags, size_t tag_count, int64_t amount) {
    return update(out, WR_COUNTER, name, tags, tag_count, &(wr_value){.integer = amount});
}

wr_status wr_gauge(wr_partition *out, wr_text name, const wr_tag *tags, size_t tag_count, double value) {
    return update(out, WR_GAUGE, name, tags, tag_count, &(wr_value){.real = value});
}

wr_status wr_observe(wr_partition *out, wr_text name, const wr_tag *tags, size_t tag_count, double value) {
    return update(out, WR_HISTOGRAM, name, tags, tag_count, &(wr_value){.real = value});
}

wr_status wr_distinct(wr_partition *out, wr_text name, const wr_tag *tags, size_t tag_count, wr_text member) {
    return update(out, WR_DISTINCT, name, tags, tag_count, &(wr_value){.member = member});
}

wr_series *wr_series_find(wr_partition *out, const wr_spelling *spelling) {
    return wr_spellings_find(&out->spellings, out->key, out->key_seed, spelling);
}

void wr_series_find_all(wr_partition *out, const wr_spelling *spellings, size_t count, wr_series **found) {
    if (count == 1)
        *found = wr_series_find(out, spellings);
    else
        wr_spellings_find_all(&out->spellings, out->key, out->key_seed, spellings, count, found);
}

static wr_spelt_series *remember(wr_partition *out, const wr_spelling *spelling, wr_text identity) {
    wr_context *context = out->context;
    if (spelling->head.size + spelling->tail.size > WR_MAX_SERIES_BYTES) return NULL;
    if (context->spelling_bytes >= context->spelling_budget || out->spellings.is_off) {
        wr_spellings_note_no_room(&out->spellings);
        return NULL;
    }
    size_t before = wr_spellings_bytes(&out->spellings);
    wr_spelt_series *spelt = wr_spellings_add(&out->spellings, out->key, spelling, out->key_seed, identity);
    context->spelling_bytes += wr_spellings_bytes(&out->spellings) - before;
    return spelt;
}

wr_status wr_series_define(wr_partition *out, wr_series **series, const wr_spelling *spelling, wr_kind kind,
                           wr_text name, const wr_tag *tags, size_t tag_count) {
    size_t identity_at = out->identities.size;
    WR_TRY(stage_identity(out, kind, name, tags, tag_count));
    wr_text identity = wr_span(out->identities.data + identity_at, out->identities.size - identity_at);
    wr_spelt_series *spelt = spelling ? remember(out, spelling, identity) : NULL;
    if (!spelt) {
        if (!(spelt = wr_arena_allocate(&out->context->arena, sizeof *spelt))) return out_of_memory(out);
        *spelt = (wr_spelt_series){.staged_at = identity_at};
    }
    spelt->identity_size = (uint16_t)identity.size;
    spelt->series.kind = kind;
    *series = &spelt->series;
    return WR_OK;
}

wr_status wr_series_update(wr_partition *out, wr_series *series, const wr_value *value) {
    if (out->failure != WR_OK) return out->failure;
    wr_spelt_series *spelt = (wr_spelt_series *)series;
    return stage(out, series->kind, spelt->remembered ? spelt : NULL, spelt->staged_at, spelt->identity_size,
                 value);
}
