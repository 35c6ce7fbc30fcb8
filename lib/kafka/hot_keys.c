/* Keys compete for the few places of a set: one without a place wears down the weakest that has one. So
 * a count is never too high, and a cold key is never spread for another's traffic. Counts halve with
 * traffic and with time, which makes them recent. */
#include "kafka/hot_keys.h"

#include "aggregate/text.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    SETS = 1024,
    WAYS = 4,
    HALF_LIFE_MS = 1000,
    /* The least that is counted for each partition before a share is believed, and the most before all
     * is halved. A key therefore needs a count of 256 to be hot, which chance does not give it. */
    LEAST_SAMPLE = 512,
    MOST_SAMPLE = 1024,
    /* In quarters of one partition's fair share. The gap keeps a key from flapping. */
    HOT_QUARTERS = 2,
    COOL_QUARTERS = 1,
};

typedef struct entry {
    uint64_t hash;
    uint32_t count;
    uint16_t width;
    uint16_t step;
} entry;

struct wr_hot_keys {
    int32_t max_width;
    uint64_t total;
    int64_t halved_ms;
    entry sets[SETS][WAYS];
};

wr_hot_keys *wr_hot_keys_create(int32_t max_width) {
    wr_hot_keys *keys = calloc(1, sizeof *keys);
    if (keys) keys->max_width = max_width;
    return keys;
}

static entry *find(wr_hot_keys *keys, uint64_t hash) {
    entry *set = keys->sets[hash % SETS];
    for (int way = 0; way < WAYS; way++)
        if (set[way].hash == hash) return &set[way];
    return NULL;
}

static entry *contend(wr_hot_keys *keys, uint64_t hash, uint32_t weight) {
    entry *set = keys->sets[hash % SETS], *weakest = set;
    for (int way = 1; way < WAYS; way++)
        if (set[way].count < weakest->count) weakest = &set[way];
    if (weakest->count >= weight) {
        weakest->count -= weight;
        return NULL;
    }
    *weakest = (entry){.hash = hash, .width = 1};
    return weakest;
}

static void halve(wr_hot_keys *keys, int64_t times, int64_t now_ms) {
    int shift = (int)MIN(times, 31);
    for (int set = 0; set < SETS; set++)
        for (int way = 0; way < WAYS; way++) keys->sets[set][way].count >>= shift;
    keys->total >>= shift;
    keys->halved_ms = now_ms;
}

/* A spread key brings each of its partitions about a quarter of a fair share. */
static void judge(const wr_hot_keys *keys, entry *key, int32_t partitions) {
    uint64_t sample = MAX(keys->total, (uint64_t)partitions * LEAST_SAMPLE);
    uint64_t scaled = (uint64_t)key->count * 4 * partitions;
    if (scaled < sample * (key->width > 1 ? COOL_QUARTERS : HOT_QUARTERS))
        key->width = 1;
    else
        key->width = MIN(scaled / sample + 1, (uint64_t)MIN(keys->max_width, partitions));
}

void wr_hot_keys_count(wr_hot_keys *keys, wr_text key, uint32_t weight, int32_t partitions, int64_t now_ms) {
    if (partitions < 2) return;
    int64_t half_lives = (now_ms - keys->halved_ms) / HALF_LIFE_MS;
    if (half_lives > 0 || keys->total >= (uint64_t)partitions * MOST_SAMPLE)
        halve(keys, MAX(half_lives, 1), now_ms);
    keys->total += weight;
    if (!key.data) return;

    uint64_t hash = wr_text_hash(key, 0);
    entry *counted = find(keys, hash);
    if (!counted && !(counted = contend(keys, hash, weight))) return;
    counted->count += weight;
    judge(keys, counted, partitions);
}

wr_placement wr_hot_keys_place(wr_hot_keys *keys, wr_text key) {
    entry *counted = key.data ? find(keys, wr_text_hash(key, 0)) : NULL;
    if (!counted || !counted->width) return (wr_placement){.width = 1};
    counted->step = (counted->step + 1) % counted->width;
    return (wr_placement){.width = counted->width, .step = counted->step};
}
