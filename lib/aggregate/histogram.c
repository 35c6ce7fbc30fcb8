/* A histogram rounds each value to 7 significant bits, which moves it by at most 1/128, and keeps the
 * total weight of each rounded value: its bucket. */
#include "aggregate/sketch_forms.h"

#include "base/error.h"

#include <math.h>

enum {
    DROPPED_BITS = 46, /* of a double's 52-bit fraction */
    ZERO_BUCKET = 1 << 17,
    BUCKETS = 2 * ZERO_BUCKET,
    PAGE_LANES = 32,
    MOST_UNPAGED = 64,
    BUCKET_BYTES = 3,
    MOST_WEIGHT_BYTES = 18,
    MICRO_DECIMALS = 6,
};

/* Weights are whole numbers of millionths, so that the order of additions does not matter. They are
 * held in doubles, which past 2^53 round where an integer would wrap. */
#define MICROS 1e6
#define MOST_MICROS 1e35

__extension__ typedef unsigned __int128 uint128;

/* An open-addressed table of these; bucket 0 marks a free one. */
typedef struct __attribute__((packed, aligned(4))) slot {
    uint32_t bucket;
    double micros;
} slot;

/* Scaling by 2^64 first gives denormals their 7 bits too. */
static inline uint32_t bucket_of(double value) {
    double scaled = fabs(value) * 0x1p64;
    uint64_t bits;
    memcpy(&bits, &scaled, sizeof bits);
    uint32_t steps = (uint32_t)((bits + (UINT64_C(1) << (DROPPED_BITS - 1))) >> DROPPED_BITS) % ZERO_BUCKET;
    return value < 0 ? ZERO_BUCKET - steps : ZERO_BUCKET + steps;
}

static double value_of(uint32_t bucket) {
    uint64_t steps = bucket < ZERO_BUCKET ? ZERO_BUCKET - bucket : bucket - ZERO_BUCKET;
    uint64_t bits = steps << DROPPED_BITS;
    double scaled;
    memcpy(&scaled, &bits, sizeof scaled);
    return scaled * (bucket < ZERO_BUCKET ? -0x1p-64 : 0x1p-64);
}

/* Neighbouring buckets take neighbouring slots, so most data never collides; a collision jumps far, out of
 * that crowd. */
static inline uint32_t jump_of(uint32_t bucket) {
    return (bucket * 0x9E3779B1U) >> 12 | 1;
}

/* The bucket's slot, or the free one where it belongs. */
static inline slot *find(const wr_sketch *sketch, uint32_t bucket) {
    slot *slots = wr_sketch_items(sketch);
    uint32_t mask = sketch->capacity - 1, at = bucket & mask;
    while (slots[at].bucket != bucket && slots[at].bucket != 0) at = (at + jump_of(bucket)) & mask;
    return &slots[at];
}

/* The table must have room. */
static void add_to_bucket(wr_sketch *sketch, uint32_t bucket, double micros) {
    slot *found = find(sketch, bucket);
    sketch->used += found->bucket == 0;
    found->bucket = bucket;
    found->micros += micros;
}

static void add_all(wr_sketch *into, const wr_sketch *from) {
    const slot *slots = wr_sketch_items(from);
    for (uint32_t at = 0; at < from->capacity; at++)
        if (slots[at].bucket) add_to_bucket(into, slots[at].bucket, slots[at].micros);
}

static wr_status make_room(wr_sketch **sketch, uint32_t more, size_t *heap_bytes) {
    const wr_sketch *old = *sketch;
    uint32_t needed = more + (old ? old->used : 0), capacity = old ? old->capacity : 4;
    while (needed > capacity / 4 * 3) capacity *= 2;
    if (old && capacity == old->capacity) return WR_OK;
    wr_sketch *grown = wr_sketch_create(WR_FORM_HISTOGRAM, sizeof(slot), capacity);
    if (!grown) return WR_NO_MEMORY;
    if (old) add_all(grown, old);
    wr_sketch_replace(sketch, grown, heap_bytes);
    return WR_OK;
}

__attribute__((noinline)) static wr_status add_new_bucket(wr_sketch **sketch, uint32_t bucket, double micros,
                                                          size_t *heap_bytes) {
    WR_TRY(make_room(sketch, 1, heap_bytes));
    add_to_bucket(*sketch, bucket, micros);
    return WR_OK;
}

void wr_histogram_prefetch(const wr_sketch *sketch, double value) {
    if (!sketch) return;
    const slot *slots = wr_sketch_items(sketch);
    uint32_t bucket = bucket_of(value), mask = sketch->capacity - 1;
    __builtin_prefetch(&slots[bucket & mask], 1);
    __builtin_prefetch(&slots[(bucket + jump_of(bucket)) & mask], 1);
    __asm__ volatile(""); /* or GCC finds that the call does nothing, and drops it */
}

wr_status wr_histogram_add(wr_sketch **sketch, double value, double weight, size_t *heap_bytes) {
    uint32_t bucket = bucket_of(value);
    double micros = MICROS;
    if (weight != 1) micros = weight * MICROS < 1 ? 1 : rint(weight * MICROS);
    slot *found = *sketch ? find(*sketch, bucket) : NULL;
    if (!found || found->bucket == 0) return add_new_bucket(sketch, bucket, micros, heap_bytes);
    found->micros += micros;
    return WR_OK;
}

wr_status wr_histogram_merge(wr_sketch **into, const wr_sketch *from, size_t *heap_bytes) {
    const slot *slots = wr_sketch_items(from);
    uint32_t missing = 0;
    for (uint32_t at = 0; at < from->capacity; at++)
        missing += slots[at].bucket && find(*into, slots[at].bucket)->bucket == 0;
    WR_TRY(make_room(into, missing, heap_bytes));
    add_all(*into, from);
    return WR_OK;
}

/* Walks the buckets in order without allocating: one bit for each, one word for each page. */
typedef struct walk {
    uint32_t page, last_page;
    uint32_t pages[BUCKETS / PAGE_LANES];
} walk;

/* Returns how many pages hold a bucket. */
static uint32_t start_walk(walk *order, const wr_sketch *sketch) {
    const slot *slots = wr_sketch_items(sketch);
    uint32_t lowest = BUCKETS - 1, highest = 0, page_count = 0;
    for (uint32_t at = 0; at < sketch->capacity; at++) {
        uint32_t bucket = slots[at].bucket;
        if (bucket && bucket < lowest) lowest = bucket;
        if (bucket > highest) highest = bucket;
    }
    order->page = lowest / PAGE_LANES;
    order->last_page = (highest > lowest ? highest : lowest) / PAGE_LANES;
    memset(&order->pages[order->page], 0, (order->last_page - order->page + 1) * sizeof *order->pages);
    for (uint32_t at = 0; at < sketch->capacity; at++) {
        uint32_t bucket = slots[at].bucket;
        if (!bucket) continue;
        page_count += order->pages[bucket / PAGE_LANES] == 0;
        order->pages[bucket / PAGE_LANES] |= 1U << bucket % PAGE_LANES;
    }
    return page_count;
}

/* 0 after the last. */
static uint32_t next_bucket(walk *order) {
    for (; order->page <= order->last_page; order->page++) {
        uint32_t lanes = order->pages[order->page];
        if (!lanes) continue;
        order->pages[order->page] = lanes & (lanes - 1);
        return order->page * PAGE_LANES + (uint32_t)__builtin_ctz(lanes);
    }
    return 0;
}

double wr_sketch_quantile(const wr_sketch *sketch, double q) {
    if (!sketch || sketch->form != WR_FORM_HISTOGRAM || !(q >= 0 && q <= 1)) return NAN;
    const slot *slots = wr_sketch_items(sketch);
    double total = 0, passed = 0;
    for (uint32_t at = 0; at < sketch->capacity; at++) total += slots[at].micros;

    walk order;
    start_walk(&order, sketch);
    uint32_t answer = ZERO_BUCKET;
    for (uint32_t bucket; (bucket = next_bucket(&order));) {
        answer = bucket;
        passed += find(sketch, bucket)->micros;
        if (q < 1 && passed / MICROS >= q * (total / MICROS)) break;
    }
    return value_of(answer);
}

/* Stored weights are decimal, two digits a byte, because SQL can then add a whole page of them as one
 * `numeric`. Writes backwards from `end`, unless it is NULL, and returns the bytes needed. */
static size_t write_decimal(uint8_t *end, double number) {
    size_t size = 0;
    for (uint128 rest = number < 0x1p63 ? (uint64_t)number : (uint128)number; rest; size++) {
        uint128 above = rest >> 64 ? rest / 100 : (uint64_t)rest / 100;
        unsigned pair = (unsigned)(rest - above * 100);
        if (end) *--end = (uint8_t)(pair / 10 << 4 | pair % 10);
        rest = above;
    }
    return size;
}

/* -1 if the bytes are not decimal. */
static double read_decimal(const uint8_t *digits, size_t size) {
    uint128 number = 0;
    for (size_t at = 0; at < size; at++) {
        unsigned tens = digits[at] >> 4, ones = digits[at] & 15;
        if (tens > 9 || ones > 9) return -1;
        number = number * 100 + (tens * 10 + ones);
    }
    return (double)number;
}

static double stored_weight(double micros, bool is_whole) {
    if (micros > MOST_MICROS) micros = MOST_MICROS;
    return is_whole ? rint(micros / MICROS) : micros;
}

void wr_histogram_encode(const wr_sketch *sketch, wr_buffer *out) {
    const slot *slots = wr_sketch_items(sketch);
    double heaviest = 0;
    bool is_whole = true;
    for (uint32_t at = 0; at < sketch->capacity; at++) {
        if (slots[at].micros > heaviest) heaviest = slots[at].micros;
        is_whole &= rint(slots[at].micros / MICROS) * MICROS == slots[at].micros;
    }

    walk order;
    uint32_t page_count = start_walk(&order, sketch);
    bool is_paged = sketch->used > MOST_UNPAGED && sketch->used >= 2 * page_count;
    size_t lanes = is_paged ? PAGE_LANES : 1;
    /* A lane's spare byte takes the carries when SQL adds up to 100 pages. */
    size_t lane_bytes = write_decimal(NULL, stored_weight(heaviest, is_whole)) + is_paged;
    uint8_t head[] = {(uint8_t)lanes, (uint8_t)lane_bytes, is_whole ? 0 : MICRO_DECIMALS};
    wr_buffer_append(out, head, sizeof head);

    uint8_t *page = NULL;
    for (uint32_t bucket, first = 0; (bucket = next_bucket(&order));) {
        if (!page || bucket >= first + lanes) {
            page = wr_sketch_append_zeros(out, BUCKET_BYTES + lanes * lane_bytes);
            if (!page) return;
            first = bucket - bucket % lanes;
            page[0] = (uint8_t)(first >> 16), page[1] = (uint8_t)(first >> 8), page[2] = (uint8_t)first;
        }
        write_decimal(page + BUCKET_BYTES + (bucket - first + 1) * lane_bytes,
                      stored_weight(find(sketch, bucket)->micros, is_whole));
    }
}

static bool is_reachable(uint32_t bucket) {
    return bucket >= bucket_of(-WR_MAX_MAGNITUDE) && bucket <= bucket_of(WR_MAX_MAGNITUDE) &&
           bucket_of(value_of(bucket)) == bucket;
}

wr_status wr_histogram_decode(wr_sketch **out, const uint8_t *body, size_t size, size_t *heap_bytes) {
    if (size <= 3) return WR_FAILED;
    size_t lanes = body[0], lane_bytes = body[1], page_bytes = BUCKET_BYTES + lanes * lane_bytes;
    if ((lanes != 1 && lanes != PAGE_LANES) || lane_bytes > MOST_WEIGHT_BYTES + 1 ||
        (body[2] != 0 && body[2] != MICRO_DECIMALS) || (size - 3) % page_bytes != 0)
        return WR_FAILED;

    uint32_t previous = 0;
    for (const uint8_t *page = body + 3; page < body + size; page += page_bytes) {
        uint32_t first = (uint32_t)page[0] << 16 | (uint32_t)page[1] << 8 | page[2];
        if (first <= previous || first % lanes != 0) return WR_FAILED;
        previous = first;
        for (uint32_t lane = 0; lane < lanes; lane++) {
            double weight = read_decimal(page + BUCKET_BYTES + lane * lane_bytes, lane_bytes);
            if (weight == 0) continue;
            if (weight < 0 || !is_reachable(first + lane)) return WR_FAILED;
            WR_TRY(add_new_bucket(out, first + lane, body[2] ? weight : weight * MICROS, heap_bytes));
        }
    }
    return *out ? WR_OK : WR_FAILED;
}
