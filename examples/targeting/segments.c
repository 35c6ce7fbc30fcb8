#include "targeting/segments.h"

#include <search.h>
#include <stdlib.h>

enum { OUTCOME_BITS = 8, INLINE_SLOTS = 4, MAX_SLOTS = 1 << 14 };

struct segment {
    uint64_t id; /* never used again, so that no memo can answer for other tests */
    chain_table *table;
    unsigned count, holders;
    size_t size;
    const test *tests;
};

struct user {
    atomic_bool busy; /* guards the memo */
    uint16_t slots, used;
    uint32_t fact_count;
    uint64_t *memo; /* open addressing; a slot is 0, or an id above an outcome */
    uint64_t first_memo[INLINE_SLOTS];
    fact facts[];
};

static int compare_segments(const void *left, const void *right) {
    const segment *a = left, *b = right;
    return a->size == b->size ? memcmp(a->tests, b->tests, a->size) : a->size < b->size ? -1 : 1;
}

segment *segment_acquire(segment_table *table, const test *tests, size_t size, unsigned count) {
    segment *fresh = malloc(sizeof *fresh + size);
    if (!fresh) return NULL;
    *fresh = (segment){.count = count, .size = size, .tests = memcpy(fresh + 1, tests, size)};
    pthread_mutex_lock(&table->lock);
    segment **found = tsearch(fresh, &table->by_tests, compare_segments);
    segment *chain = found ? *found : NULL;
    if (chain == fresh && !(chain->table = chain_table_create(tests, count))) {
        tdelete(chain, &table->by_tests, compare_segments);
        chain = NULL;
    }
    if (chain && chain->holders++ == 0) chain->id = ++table->last_id;
    pthread_mutex_unlock(&table->lock);
    if (chain != fresh) free(fresh);
    return chain;
}

void segment_release(segment_table *table, segment *chain) {
    if (!chain) return;
    pthread_mutex_lock(&table->lock);
    if (--chain->holders == 0) {
        tdelete(chain, &table->by_tests, compare_segments);
        free(chain->table);
        free(chain);
    }
    pthread_mutex_unlock(&table->lock);
}

user *user_create(json_t *attributes, size_t *size) {
    size_t count = count_facts(attributes);
    *size = sizeof(user) + count * sizeof(fact);
    user *who = calloc(1, *size);
    if (!who) return NULL;
    who->slots = INLINE_SLOTS;
    who->memo = who->first_memo;
    who->fact_count = (uint32_t)count;
    pack_facts(who->facts, attributes);
    return who;
}

static void free_memo(segment_table *table, user *who) {
    if (who->memo == who->first_memo) return;
    table->memo_room += (long long)(who->slots * sizeof *who->memo);
    free(who->memo);
}

void user_destroy(segment_table *table, user *who) {
    if (!who) return;
    free_memo(table, who);
    free(who);
}

static unsigned work_out(const segment *chain, const user *who) {
    return chain_exit(chain->table, who->facts, who->fact_count);
}

/* The slot that holds `id`, or the empty one where it belongs. */
static uint64_t *slot_of(uint64_t *memo, size_t slots, uint64_t id) {
    size_t at = (id * 0x9E3779B97F4A7C15U) >> 32;
    while (memo[at &= slots - 1] && memo[at] >> OUTCOME_BITS != id) at++;
    return &memo[at];
}

/* A memo that may not grow starts afresh, which also rids it of segments that are gone. */
static void make_room(segment_table *table, user *who) {
    size_t slots = who->slots * 4U, bytes = slots * sizeof *who->memo;
    uint64_t *larger = slots <= MAX_SLOTS && table->memo_room >= (long long)bytes ? calloc(1, bytes) : NULL;
    if (!larger) {
        memset(who->memo, 0, who->slots * sizeof *who->memo);
        who->used = 0;
        return;
    }
    table->memo_room -= (long long)bytes;
    for (const uint64_t *old = who->memo; old < who->memo + who->slots; old++) {
        if (*old) *slot_of(larger, slots, *old >> OUTCOME_BITS) = *old;
    }
    free_memo(table, who);
    who->memo = larger;
    who->slots = (uint16_t)slots;
}

unsigned segment_outcome(segment_table *table, const segment *chain, user *who) {
    /* One test costs no more than a memo. While another thread has the memo, testing beats waiting. */
    if (chain->count == 1 || atomic_exchange_explicit(&who->busy, true, memory_order_acquire))
        return work_out(chain, who);
    uint64_t known = *slot_of(who->memo, who->slots, chain->id);
    if (!known) {
        if (who->used >= who->slots / 4 * 3) make_room(table, who);
        known = chain->id << OUTCOME_BITS | work_out(chain, who);
        *slot_of(who->memo, who->slots, chain->id) = known;
        who->used++;
        atomic_fetch_add_explicit(&table->worked_out, 1, memory_order_relaxed);
    }
    atomic_store_explicit(&who->busy, false, memory_order_release);
    return known & ((1U << OUTCOME_BITS) - 1);
}
