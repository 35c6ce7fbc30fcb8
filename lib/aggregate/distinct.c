/* A distinct count lists its members while they are few. After that each member sets one bit of a
 * bitmap, in a level that is half as likely as the one before (Flajolet and Martin's probabilistic
 * counting). Unlike HyperLogLog's registers, bitmaps merge by OR, which plain SQL does at once. */
#include "aggregate/sketch_forms.h"

#include "aggregate/text.h"

#include <endian.h>
#include <math.h>

enum {
    MOST_MEMBERS = 128,
    COLUMN_BITS = 12,
    COLUMNS = 1 << COLUMN_BITS,
    LEVEL_BYTES = COLUMNS / 8,
    LEVELS = 31,
    BITMAP_BYTES = LEVELS * LEVEL_BYTES,
    TAIL_BITS = 47,
};

uint64_t wr_distinct_hash(wr_text member) {
    return wr_text_hash(member, 0);
}

/* A member is its place in the bitmap, followed by more of its hash to tell it from others there. */
static uint64_t member_of(uint64_t hash) {
    uint64_t level = (uint64_t)__builtin_clzll(hash << COLUMN_BITS | UINT64_C(1) << (64 - LEVELS));
    uint64_t place = level * COLUMNS + (hash >> (64 - COLUMN_BITS));
    return place << TAIL_BITS | (hash & ((UINT64_C(1) << TAIL_BITS) - 1));
}

static void mark(wr_sketch *bitmap, const uint64_t *members, size_t count) {
    uint8_t *bytes = wr_sketch_items(bitmap);
    for (size_t at = 0; at < count; at++) {
        uint64_t place = members[at] >> TAIL_BITS;
        bytes[place / 8] |= 0x80 >> place % 8;
    }
}

static wr_sketch *create_bitmap(void) {
    return wr_sketch_create(WR_FORM_BITMAP, 1, BITMAP_BYTES);
}

/* Makes `*sketch`, which is no bitmap yet, hold just these sorted members. */
static wr_status set_members(wr_sketch **sketch, const uint64_t *members, uint32_t count,
                             size_t *heap_bytes) {
    if (!*sketch || count > (*sketch)->capacity) {
        uint32_t capacity = 2;
        while (capacity < count) capacity *= 2;
        wr_sketch *grown = count > MOST_MEMBERS
                               ? create_bitmap()
                               : wr_sketch_create(WR_FORM_MEMBERS, sizeof *members, capacity);
        if (!grown) return WR_NO_MEMORY;
        wr_sketch_replace(sketch, grown, heap_bytes);
    }
    if (count > MOST_MEMBERS) {
        mark(*sketch, members, count);
    } else {
        memcpy(wr_sketch_items(*sketch), members, count * sizeof *members);
        (*sketch)->used = count;
    }
    return WR_OK;
}

static wr_status add_members(wr_sketch **sketch, const uint64_t *added, uint32_t added_count,
                             size_t *heap_bytes) {
    if (!*sketch) return set_members(sketch, added, added_count, heap_bytes);
    if ((*sketch)->form == WR_FORM_BITMAP) {
        mark(*sketch, added, added_count);
        return WR_OK;
    }
    const uint64_t *held = wr_sketch_items(*sketch), *held_end = held + (*sketch)->used;
    uint64_t both[2 * MOST_MEMBERS];
    uint32_t count = 0;
    for (uint32_t at = 0; at < added_count; at++) {
        while (held < held_end && *held < added[at]) both[count++] = *held++;
        if (held == held_end || *held != added[at]) both[count++] = added[at];
    }
    while (held < held_end) both[count++] = *held++;
    return set_members(sketch, both, count, heap_bytes);
}

static bool is_listed(const wr_sketch *sketch, uint64_t member) {
    const uint64_t *from = wr_sketch_items(sketch);
    for (uint32_t count = sketch->used; count > 1; count -= count / 2)
        from += from[count / 2] <= member ? count / 2 : 0;
    return *from == member;
}

void wr_distinct_prefetch(const wr_sketch *sketch, uint64_t member_hash) {
    enum { LINE_BYTES = 64 };
    if (!sketch) return;
    const char *items = wr_sketch_items(sketch);
    if (sketch->form == WR_FORM_BITMAP)
        __builtin_prefetch(items + (member_of(member_hash) >> TAIL_BITS) / 8, 1);
    else
        for (size_t at = 0; at < sketch->used * sizeof(uint64_t); at += LINE_BYTES)
            __builtin_prefetch(items + at);
    __asm__ volatile(""); /* or GCC finds that the call does nothing, and drops it */
}

wr_status wr_distinct_add(wr_sketch **sketch, uint64_t member_hash, size_t *heap_bytes) {
    uint64_t member = member_of(member_hash);
    if (*sketch && (*sketch)->form == WR_FORM_BITMAP)
        mark(*sketch, &member, 1);
    else if (!*sketch || !is_listed(*sketch, member))
        return add_members(sketch, &member, 1, heap_bytes);
    return WR_OK;
}

wr_status wr_distinct_merge(wr_sketch **into, const wr_sketch *from, size_t *heap_bytes) {
    if (from->form == WR_FORM_MEMBERS)
        return add_members(into, wr_sketch_items(from), from->used, heap_bytes);
    if ((*into)->form == WR_FORM_MEMBERS) {
        wr_sketch *bitmap = create_bitmap();
        if (!bitmap) return WR_NO_MEMORY;
        mark(bitmap, wr_sketch_items(*into), (*into)->used);
        wr_sketch_replace(into, bitmap, heap_bytes);
    }
    uint64_t *words = wr_sketch_items(*into);
    const uint64_t *added = wr_sketch_items(from);
    for (size_t at = 0; at < BITMAP_BYTES / sizeof *words; at++) words[at] |= added[at];
    return WR_OK;
}

static int bits_in_level(const wr_sketch *bitmap, size_t level) {
    const char *bytes = (const char *)wr_sketch_items(bitmap) + level * LEVEL_BYTES;
    int count = 0;
    for (size_t at = 0; at < LEVEL_BYTES; at += 8) count += __builtin_popcountll(wr_load64(bytes + at));
    return count;
}

/* The count that makes this bitmap likeliest, by bisection on the sign of the likelihood's slope.
 * windrow.distinct_count takes the same steps, so that the two agree. */
static int64_t estimate(const wr_sketch *bitmap) {
    int set[LEVELS];
    for (int level = 0; level < LEVELS; level++) set[level] = bits_in_level(bitmap, level);
    double low = MOST_MEMBERS + 1, high = 0x1p48;
    for (int step = 0; step < 32; step++) {
        double count = sqrt(low * high), slope = 0;
        for (int level = 0; level < LEVELS; level++) {
            double chance = ldexp(1.0 / COLUMNS, level == LEVELS - 1 ? -level : -level - 1);
            slope += chance * (set[level] / (1 - exp(-fmin(count * chance, 100))) - COLUMNS);
        }
        *(slope > 0 ? &low : &high) = count;
    }
    return llrint(low);
}

int64_t wr_sketch_distinct_count(const wr_sketch *sketch) {
    if (!sketch || sketch->form == WR_FORM_HISTOGRAM) return -1;
    return sketch->form == WR_FORM_MEMBERS ? sketch->used : estimate(sketch);
}

void wr_distinct_encode(const wr_sketch *sketch, wr_buffer *out) {
    if (sketch->form == WR_FORM_MEMBERS) {
        const uint64_t *members = wr_sketch_items(sketch);
        for (uint32_t at = 0; at < sketch->used; at++) {
            uint64_t stored = htobe64(members[at]);
            wr_buffer_append(out, &stored, sizeof stored);
        }
        return;
    }
    /* The full levels at the start and the zeros at the end are left out: about half of the bitmap. */
    const uint8_t *bytes = wr_sketch_items(sketch);
    size_t start = 0, end = BITMAP_BYTES;
    while (start < end && bytes[start] == 0xFF) start++;
    while (end > start && bytes[end - 1] == 0) end--;
    uint8_t full_levels = (uint8_t)(start / LEVEL_BYTES);
    start -= start % LEVEL_BYTES;
    wr_buffer_append(out, &full_levels, 1);
    wr_buffer_append(out, bytes + start, end - start);
}

wr_status wr_members_decode(wr_sketch **out, const uint8_t *body, size_t size, size_t *heap_bytes) {
    uint64_t members[MOST_MEMBERS];
    if (size % sizeof *members != 0 || size > sizeof members) return WR_FAILED;
    uint32_t count = (uint32_t)(size / sizeof *members);
    for (uint32_t at = 0; at < count; at++) {
        members[at] = be64toh(wr_load64((const char *)body + at * sizeof *members));
        if ((members[at] >> TAIL_BITS) / COLUMNS >= LEVELS || (at > 0 && members[at] <= members[at - 1]))
            return WR_FAILED;
    }
    return set_members(out, members, count, heap_bytes);
}

wr_status wr_bitmap_decode(wr_sketch **out, const uint8_t *body, size_t size, size_t *heap_bytes) {
    size_t full_bytes = (size_t)body[0] * LEVEL_BYTES;
    if (full_bytes + (size - 1) > BITMAP_BYTES) return WR_FAILED;
    wr_sketch *bitmap = create_bitmap();
    if (!bitmap) return WR_NO_MEMORY;
    uint8_t *bytes = wr_sketch_items(bitmap);
    memset(bytes, 0xFF, full_bytes);
    memcpy(bytes + full_bytes, body + 1, size - 1);
    wr_sketch_replace(out, bitmap, heap_bytes);
    return WR_OK;
}
