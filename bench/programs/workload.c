#include "workload.h"

#include "metrics.pb-c.h"

#include <inttypes.h>
#include <math.h>

enum { NAMES = 5, STATUSES = 5, EVENT_SERIES = 3, MAX_POINTS = 1000, SLOTS_PER_CHOICE = 64 };
static const char *const counter_names[NAMES] = {"http.requests", "http.errors", "cache.hits", "db.queries",
                                                 "jobs.done"};
static const char *const event_names[EVENT_SERIES] = {"events", "bytes", "duration_ms"};
static const int statuses[STATUSES] = {200, 204, 302, 404, 500};

typedef struct totals {
    int64_t count;
    double sum, min, max, last;
} totals;

/* Draws by look-up in a table of quantiles. */
typedef struct chooser {
    uint32_t *slots; /* NULL when uniform */
    uint32_t count;
} chooser;

/* One of an app's series, or in JSON one set of tags. */
typedef struct subject {
    const char *name;
    int route, status;
    wr_text spelling; /* its tags as the format writes them; in Protobuf the name too */
} subject;

struct workload {
    workload_shape shape;
    void (*write)(workload *self, totals *app_totals, int64_t time_ms);
    size_t series_per_subject;
    uint64_t random;
    chooser apps, choices;
    wr_text keys[APPS];
    subject *subjects;
    totals *totals;
    int64_t window_start_ms;
    FILE *expected;
    wr_buffer record, series;
};

static chooser make_chooser(uint32_t count, bool zipf) {
    if (!zipf) return (chooser){NULL, count};
    size_t slot_count = (size_t)count * SLOTS_PER_CHOICE, slot = 0;
    uint32_t *slots = allocate(slot_count, sizeof *slots);
    double whole = 0, so_far = 0;
    for (uint32_t rank = 1; rank <= count; rank++) whole += 1.0 / rank;
    for (uint32_t rank = 1; rank <= count; rank++) {
        so_far += 1.0 / rank;
        while ((double)slot < so_far / whole * (double)slot_count) slots[slot++] = rank - 1;
    }
    return (chooser){slots, count};
}

static uint32_t choose(workload *self, const chooser *from) {
    if (!from->slots) return random_below(&self->random, from->count);
    return from->slots[random_below(&self->random, from->count * SLOTS_PER_CHOICE)];
}

static void tally(totals *into, double value) {
    if (into->count++ == 0) into->min = into->max = value;
    if (value < into->min) into->min = value;
    if (value > into->max) into->max = value;
    into->sum += value;
    into->last = value;
}

static const subject *draw_counter(workload *self, totals *app_totals, int64_t *amount) {
    uint32_t choice = choose(self, &self->choices);
    *amount = 1 + random_below(&self->random, 9);
    tally(&app_totals[choice], (double)*amount);
    return &self->subjects[choice];
}

static void write_dogstatsd(workload *self, totals *app_totals, int64_t time_ms) {
    (void)time_ms;
    for (int64_t i = 0; i < self->shape.points_per_record; i++) {
        int64_t amount;
        const subject *drawn = draw_counter(self, app_totals, &amount);
        if (i > 0) wr_buffer_append(&self->record, "\n", 1);
        wr_buffer_append(&self->record, drawn->name, strlen(drawn->name));
        wr_buffer_append(&self->record, (char[]){':', (char)('0' + amount)}, 2);
        wr_buffer_append(&self->record, drawn->spelling.data, drawn->spelling.size);
    }
}

static void write_protobuf(workload *self, totals *app_totals, int64_t time_ms) {
    (void)time_ms;
    uint32_t sizes[MAX_POINTS];
    int64_t amounts[MAX_POINTS];
    size_t points = (size_t)self->shape.points_per_record;
    self->series.size = 0;
    for (size_t i = 0; i < points; i++) {
        wr_text spelling = draw_counter(self, app_totals, &amounts[i])->spelling;
        sizes[i] = (uint32_t)spelling.size;
        wr_buffer_append(&self->series, spelling.data, spelling.size);
    }
    Windrow__Metrics message = WINDROW__METRICS__INIT;
    message.series = (ProtobufCBinaryData){self->series.size, (uint8_t *)self->series.data};
    message.sizes = sizes;
    message.n_sizes = points > 1 ? points : 0;
    message.integers = amounts;
    message.n_integers = points;
    if (wr_buffer_reserve(&self->record, windrow__metrics__get_packed_size(&message)))
        self->record.size = windrow__metrics__pack(&message, (uint8_t *)self->record.data);
}

static void write_json(workload *self, totals *app_totals, int64_t time_ms) {
    size_t choice = choose(self, &self->choices);
    uint32_t bytes = random_below(&self->random, 100000), user = random_below(&self->random, 1000000);
    /* Log-uniform from 1 to 1,000 ms, in quarters so that every sum is exact in any order. */
    int quarters = (int)(4 * pow(1000, random_below(&self->random, 65536) / 65536.0));
    tally(&app_totals[choice * EVENT_SERIES], 1);
    tally(&app_totals[choice * EVENT_SERIES + 1], bytes);
    tally(&app_totals[choice * EVENT_SERIES + 2], quarters / 4.0);
    char event[256];
    int size =
        snprintf(event, sizeof event,
                 "{\"time\":%" PRId64 ",\"method\":\"GET\",%s,\"bytes\":%u,\"duration_ms\":%d.%02d,"
                 "\"user\":\"u%u\",\"region\":\"eu-west-1\",\"cached\":false}",
                 time_ms, self->subjects[choice].spelling.data, bytes, quarters / 4, quarters % 4 * 25, user);
    wr_buffer_append(&self->record, event, (size_t)size);
}

static subject make_subject(const workload *self, int number) {
    int tags = self->write == write_json ? number : number / NAMES;
    subject made = {counter_names[number % NAMES], tags / STATUSES, statuses[tags % STATUSES], {0}};
    if (self->write == write_json)
        made.spelling = format_text("\"route\":\"/api/items/%d\",\"status\":%d", made.route, made.status);
    else if (self->write == write_dogstatsd)
        made.spelling = format_text("|c|#route:/api/items/%d,status:%d", made.route, made.status);
    else
        made.spelling = format_text("c%s%croute%c/api/items/%d%cstatus%c%d", made.name, 0, 0, made.route, 0,
                                    0, made.status);
    return made;
}

workload *workload_create(const workload_shape *shape, FILE *expected) {
    workload *self = allocate(1, sizeof *self);
    *self = (workload){.shape = *shape, .random = (uint64_t)shape->seed, .expected = expected};
    if (strcmp(shape->format, "dogstatsd") == 0) self->write = write_dogstatsd;
    if (strcmp(shape->format, "protobuf") == 0) self->write = write_protobuf;
    if (strcmp(shape->format, "json") == 0) self->write = write_json;
    if (!self->write) errx(2, "no format is called %s", shape->format);
    if (shape->points_per_record > MAX_POINTS) errx(2, "a record holds at most %d points", MAX_POINTS);

    self->series_per_subject = self->write == write_json ? EVENT_SERIES : 1;
    uint32_t subjects = (uint32_t)((size_t)shape->series / APPS / self->series_per_subject);
    if (subjects == 0) errx(2, "too few series for %d apps", APPS);
    self->apps = make_chooser(APPS, shape->zipf);
    self->choices = make_chooser(subjects, shape->zipf);
    self->subjects = allocate(subjects, sizeof *self->subjects);
    self->totals = allocate((size_t)shape->series, sizeof *self->totals);
    for (int app = 0; app < APPS; app++) self->keys[app] = format_text("app%d", app);
    for (uint32_t i = 0; i < subjects; i++) self->subjects[i] = make_subject(self, (int)i);
    return self;
}

void workload_end_window(workload *self) {
    size_t per_app = self->choices.count * self->series_per_subject;
    for (size_t i = 0; i < APPS * per_app; i++) {
        totals *row = &self->totals[i];
        if (row->count == 0) continue;
        const subject *of = &self->subjects[i % per_app / self->series_per_subject];
        fprintf(self->expected,
                "%" PRId64 "\t%s|route:/api/items/%d,status:%d|%s\t%" PRId64 "\t%.2f\t%.2f\t%.2f\t%.2f\n",
                self->window_start_ms, self->keys[i / per_app].data, of->route, of->status,
                self->write == write_json ? event_names[i % EVENT_SERIES] : of->name, row->count, row->sum,
                row->min, row->max, row->last);
        *row = (totals){0};
    }
}

generated workload_next(workload *self, int64_t time_ms) {
    if (time_ms >= self->window_start_ms + self->shape.window_ms) {
        workload_end_window(self);
        self->window_start_ms = time_ms - time_ms % self->shape.window_ms;
    }
    size_t app = choose(self, &self->apps);
    self->record.size = 0;
    self->write(self, &self->totals[app * self->choices.count * self->series_per_subject], time_ms);
    if (self->record.failed || self->series.failed) errx(1, "out of memory");
    return (generated){(int)app, self->keys[app], wr_buffer_text(&self->record)};
}
