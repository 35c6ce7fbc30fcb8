#include "engine/traffic.h"

#include "aggregate/text.h"

#include <stdio.h>

enum { WEIGHT_PER_GAP = 1024, WIDEST_GAP = 2048 };

static void count_key(wr_traffic *traffic, wr_text key, uint64_t weight) {
    uint64_t hash = wr_text_hash(key, 0);
    size_t lightest = 0;
    for (size_t i = 0; i < WR_TRACKED_KEYS; i++) {
        if (traffic->hashes[i] == hash) {
            traffic->weights[i] += weight;
            return;
        }
        if (traffic->weights[i] < traffic->weights[lightest]) lightest = i;
    }
    wr_tracked_key *tracked = &traffic->keys[lightest];
    tracked->inherited = traffic->weights[lightest];
    tracked->size = key.size;
    memcpy(tracked->start, key.data, key.size < sizeof tracked->start ? key.size : sizeof tracked->start);
    traffic->hashes[lightest] = hash;
    traffic->weights[lightest] += weight;
}

uint64_t wr_traffic_sample(wr_traffic *traffic, wr_text key) {
    uint64_t weight = traffic->skipped;
    if (key.size > 0) count_key(traffic, key, weight);
    traffic->weight += weight;
    /* Gaps are random, or keys that come in turn could be missed every time. */
    traffic->random = wr_text_hash(wr_span(&traffic->random, sizeof traffic->random), 0);
    uint64_t widest = traffic->weight / WEIGHT_PER_GAP;
    traffic->gap = traffic->random % (1 + (widest < WIDEST_GAP ? widest : WIDEST_GAP));
    traffic->skipped = 0;
    return weight;
}

void wr_traffic_fade(wr_traffic *traffic) {
    traffic->weight /= 2;
    traffic->gap /= 2;
    for (size_t i = 0; i < WR_TRACKED_KEYS; i++) {
        traffic->weights[i] /= 2;
        traffic->keys[i].inherited /= 2;
    }
}

static wr_hot_key name_key(const wr_tracked_key *tracked, double share) {
    wr_hot_key hot = {.share = share};
    size_t used = 0, taken = 0;
    for (; taken < tracked->size && used + sizeof "\\xNN..." <= sizeof hot.key; taken++) {
        unsigned char byte = (unsigned char)tracked->start[taken];
        if (byte >= ' ' && byte <= '~' && byte != '\\')
            hot.key[used++] = (char)byte;
        else
            used += (size_t)snprintf(hot.key + used, sizeof hot.key - used, "\\x%02x", byte);
    }
    if (taken < tracked->size) memcpy(hot.key + used, "...", sizeof "...");
    return hot;
}

void wr_traffic_name_hottest(const wr_traffic *traffic, wr_hot_key hottest[WR_HOT_KEYS]) {
    memset(hottest, 0, WR_HOT_KEYS * sizeof *hottest);
    for (size_t i = 0; i < WR_TRACKED_KEYS && traffic->weight > 0; i++) {
        double share = (double)(traffic->weights[i] - traffic->keys[i].inherited) / (double)traffic->weight;
        if (share > hottest[WR_HOT_KEYS - 1].share)
            wr_hot_keys_add(hottest, name_key(&traffic->keys[i], share));
    }
}

void wr_hot_keys_add(wr_hot_key hottest[WR_HOT_KEYS], wr_hot_key key) {
    size_t place = 0;
    while (place < WR_HOT_KEYS - 1 && strcmp(hottest[place].key, key.key) != 0) place++;
    if (strcmp(hottest[place].key, key.key) == 0) key.share += hottest[place].share;
    if (key.share <= hottest[place].share) return;
    for (; place > 0 && hottest[place - 1].share < key.share; place--) hottest[place] = hottest[place - 1];
    hottest[place] = key;
}
