/* The store's callbacks, and the notes by which an emptied Redis is filled again. */
#include "sidekiq/bridge.h"

#include "common/text.h"
#include "embedded.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

enum { RESUMED_AFTER_S = 5, EXPIRE_IDS_EVERY_S = 60 };

static const char note_script[] = NOTE_LUA;

/* One for each of the engine's threads, since a loaded checkpoint is lent beyond the lock. */
typedef struct connection {
    bridge *bridge;
    redisReply *loaded;
} connection;

static char *key_of(const wr_assignment *partition) {
    return text_format("windrow:%s:%s:%d", partition->pipeline, partition->topic, partition->partition);
}

static lane *lane_of(bridge *self, const wr_assignment *partition) {
    for (lane *one = self->lanes; one; one = one->next)
        if (one->partition.partition == partition->partition &&
            strcmp(one->partition.topic, partition->topic) == 0)
            return one;
    lane *added = need_memory(malloc(sizeof *added));
    *added = (lane){self->lanes,
                    {self->notebook.pipeline, need_memory(strdup(partition->topic)), partition->partition},
                    .key = key_of(partition)};
    return self->lanes = added;
}

static bridge *lock(void *link) {
    bridge *self = ((connection *)link)->bridge;
    pthread_mutex_lock(&self->lock);
    return self;
}

static wr_status unlock(bridge *self, wr_status status) {
    pthread_mutex_unlock(&self->lock);
    return status;
}

static wr_status open_connection(void **link, void *user, int cancel_fd, wr_error *error) {
    (void)cancel_fd, (void)error; /* `store_timeout` is short */
    connection *opened = *link = need_memory(malloc(sizeof *opened));
    *opened = (connection){.bridge = user};
    return WR_OK;
}

static void close_connection(void *link) {
    freeReplyObject(((connection *)link)->loaded);
    free(link);
}

static wr_status load(void *link, const wr_assignment *partition, wr_store_checkpoint *out, wr_error *error) {
    bridge *self = lock(link);
    char *key = key_of(partition);
    wr_status status = redis_call(&self->redis, error, "HMGET", key, "stamp", "state", NULL);
    free(key);
    if (status == WR_OK && self->redis.reply->element[0]->str) {
        connection *own = link;
        freeReplyObject(own->loaded);
        own->loaded = self->redis.reply;
        self->redis.reply = NULL;
        redisReply *const *fields = own->loaded->element;
        *out = (wr_store_checkpoint){fields[0]->str, wr_span(fields[1]->str, fields[1]->len)};
    }
    return unlock(self, status);
}

static wr_status swap(void *link, const wr_store_swap *request, bool *swapped, wr_error *error) {
    bridge *self = lock(link);
    lane *from = lane_of(self, &request->partition);
    wr_status status = push(self, from, request, swapped, error);
    if (*swapped) copy_stamp(from->stamp, request->checkpoint.stamp);
    return unlock(self, status);
}

static int64_t first_unfinished(const note *last) {
    int64_t first = last->next_offset;
    for (size_t i = 0; i < last->queue_count; i++)
        first = MIN(first, MIN(last->queues[i].queued, last->queues[i].scheduled));
    return first;
}

static wr_status claiming(void *link, const wr_assignment *partition, int64_t *next_offset, wr_error *error) {
    bridge *self = lock(link);
    lane *claimed = lane_of(self, partition);
    wr_status status = notebook_read_note(&self->notebook, partition, &claimed->note, error);
    if (status != WR_OK) return unlock(self, status);
    if (self->from_oldest) {
        *next_offset = -1;
    } else if (*next_offset < 0 && claimed->note.next_offset >= 0) {
        *next_offset = first_unfinished(&claimed->note);
        say("warning: %s[%d]: Redis has lost its data; pushing again what was unfinished of offsets %" PRId64
            " and later",
            partition->topic, partition->partition, *next_offset);
    }
    return unlock(self, WR_OK);
}

static wr_status take_note(bridge *self, lane *of, wr_error *error) {
    self->scratch.size = 0;
    append_decimal(&self->scratch, (uint64_t)wall_us(), 6);
    *extend(&self->scratch, 1) = '\0';
    TRY(redis_call(&self->redis, error, "EVAL", note_script, "1", of->key, of->stamp, self->scratch.data,
                   NULL));
    if (self->redis.reply->elements == 0) return WR_OK;
    const char *next_offset = self->redis.reply->element[0]->str,
               *queues = self->redis.reply->element[1]->str;
    self->scratch.size = 0;
    append(&self->scratch, wr_str(next_offset));
    append(&self->scratch, wr_span(queues, strlen(queues) + 1));
    if (of->last_noted && strcmp(of->last_noted, self->scratch.data) == 0) return WR_OK;
    TRY(notebook_write_note(&self->notebook, &of->partition, next_offset, queues, error));
    free(of->last_noted);
    of->last_noted = need_memory(strdup(self->scratch.data));
    return WR_OK;
}

wr_status bridge_take_notes(bridge *self, wr_error *error) {
    pthread_mutex_lock(&self->lock);
    wr_status status = WR_OK;
    for (lane *one = self->lanes; one && status == WR_OK; one = one->next)
        status = take_note(self, one, error);
    return unlock(self, status);
}

static wr_status maintain(void *link, const char *pipeline, wr_error *error) {
    (void)pipeline;
    TRY(bridge_take_notes(((connection *)link)->bridge, error));
    bridge *self = lock(link);
    double now_s = steady_seconds();
    if (self->refused_s > 0 && now_s - self->refused_s > RESUMED_AFTER_S) {
        say("no longer paused");
        self->refused_s = 0;
    }
    if (now_s < self->expire_ids_at_s) return unlock(self, WR_OK);
    self->expire_ids_at_s = now_s + EXPIRE_IDS_EVERY_S;
    return unlock(self, notebook_expire_ids(&self->notebook, error));
}

wr_store_driver bridge_driver(bridge *self) {
    return (wr_store_driver){WR_STORE_VERSION, self,    open_connection, close_connection, load, swap,
                             claiming,         maintain};
}

void bridge_free(bridge *self) {
    for (lane *one = self->lanes, *next; one; one = next) {
        next = one->next;
        free((char *)one->partition.topic);
        free(one->key);
        free(one->note.queues);
        free(one->last_noted);
        free(one->fates.data);
        free(one);
    }
    redis_free(&self->redis);
    notebook_close(&self->notebook);
    free(self->ids.slots);
    free(self->command.words.data);
    free(self->command.sizes.data);
    free(self->scratch.data);
}
