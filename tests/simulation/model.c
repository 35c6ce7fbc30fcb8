/* The invariant: a partition's rows, dead letters and snapshot are the effect of exactly the records
 * below its next offset. That effect is worked out afresh each time, straight from the log. */
#include "partition/snapshot.h"
#include "simulation/world.h"

#include <inttypes.h>

enum { MOST_CELLS = MOST_RECORDS * MOST_PARTS * 3, SLOTS = 2048 };

typedef struct totals {
    int64_t count, sum, min, max, last;
    int64_t last_time_ms, last_offset;
} totals;

typedef struct model_cell {
    int64_t size_ms, start_ms;
    int series;
    totals expected, stored;
    wr_sketch *expected_sketch, *stored_sketch;
    uint64_t values; /* a bit for each that came */
} model_cell;

typedef struct ledger {
    sim_world *world;
    int32_t partition;
    bool is_final; /* sketches are slow to compare, and what is wrong in one stays wrong */
    size_t records_entered;
    int64_t levels[KEYS];
    uint64_t digest;
    uint16_t slots[SLOTS]; /* places in `cells`, from 1 */
    size_t cell_count;
    model_cell *cells;
} ledger;

static model_cell *cell_at(ledger *book, int64_t size_ms, int64_t time_ms, int series) {
    int64_t start_ms = time_ms / size_ms * size_ms;
    for (size_t at = (size_t)(start_ms / 1000 * 61 + size_ms + series);; at++) {
        uint16_t *slot = &book->slots[at % SLOTS];
        if (!*slot && book->cell_count == MOST_CELLS) {
            report(book->world, "more cells are stored than the log could fill");
            return book->cells;
        }
        if (!*slot) {
            book->cells[book->cell_count++] = (model_cell){size_ms, start_ms, .series = series};
            *slot = (uint16_t)book->cell_count;
        }
        model_cell *cell = &book->cells[*slot - 1];
        if (cell->size_ms == size_ms && cell->start_ms == start_ms && cell->series == series) return cell;
    }
}

static void add(totals *to, const totals *more) {
    if (to->count == 0 || more->min < to->min) to->min = more->min;
    if (to->count == 0 || more->max > to->max) to->max = more->max;
    to->count += more->count;
    to->sum += more->sum;
    if (more->last_time_ms < to->last_time_ms ||
        (more->last_time_ms == to->last_time_ms && more->last_offset < to->last_offset))
        return;
    to->last = more->last;
    to->last_time_ms = more->last_time_ms;
    to->last_offset = more->last_offset;
}

static void expect_part(ledger *book, const sim_record *record, const sim_part *part,
                        const wr_window_sizes *sizes) {
    int64_t value = part->metric == DISTINCT ? 0 : part->value;
    if (part->metric == LEVEL) value = book->levels[record->key] += value;
    for (size_t i = 0; i < sizes->count; i++) {
        model_cell *cell =
            cell_at(book, sizes->ms[i], part->time_ms, record->key * METRIC_COUNT + part->metric);
        add(&cell->expected, &(totals){1, value, value, value, value, part->time_ms, record->offset});
        cell->values |= UINT64_C(1) << (part->value & 63);
        if (book->is_final && part->metric == HISTOGRAM)
            wr_histogram_add(&cell->expected_sketch, (double)value, 1, &(size_t){0});
    }
}

static void expect_letter(ledger *book, const sim_transaction *commit, size_t index, int64_t offset,
                          const sim_part *parts, int count) {
    if (index >= commit->letter_count || commit->letters[index].offset != offset ||
        !wr_text_equal(commit->letters[index].payload, wr_span(parts, (size_t)count * sizeof *parts)))
        report(book->world, "partition %d lacks the dead letter of offset %" PRId64, book->partition, offset);
}

/* A record counts in the window sizes of the process that committed its offset. */
static void expect_records(ledger *book, const sim_transaction *commit) {
    const sim_log *log = &book->world->logs[book->partition];
    size_t letters = 0;
    for (; book->records_entered < log->count; book->records_entered++) {
        const sim_record *record = &log->records[book->records_entered];
        if (record->offset >= commit->position.next_offset) break;
        bool is_bad = false;
        for (int i = 0; i < record->part_count; i++) is_bad |= record->parts[i].spoils_record;
        if (is_bad) {
            expect_letter(book, commit, letters++, record->offset, record->parts, record->part_count);
            continue;
        }
        book->digest = next_digest(book->digest, record->offset);
        for (const sim_part *part = record->parts; part < record->parts + record->part_count; part++)
            if (part->spoils_part)
                expect_letter(book, commit, letters++, record->offset, part, 1);
            else
                expect_part(book, record, part, &commit->sizes);
    }
    if (letters != commit->letter_count)
        report(book->world, "partition %d has too many dead letters", book->partition);
}

/* -1 unless the identity is one that the processor makes: its kind, "kK" and "mM". */
static int series_of(wr_text identity) {
    if (identity.size != 7) return -1;
    int key = identity.data[2] - '0', metric = identity.data[5] - '0';
    bool is_known = key >= 0 && key < KEYS && metric >= 0 && metric < METRIC_COUNT;
    return is_known && wr_identity_kind(identity) == kind_of(metric) ? key * METRIC_COUNT + metric : -1;
}

static model_cell *enter_stored(ledger *book, int64_t size_ms, int64_t start_ms, wr_text identity,
                                const wr_cell *from) {
    int series = series_of(identity);
    if (series < 0) report(book->world, "partition %d has a row without its series", book->partition);
    model_cell *cell = cell_at(book, size_ms, start_ms, series);
    add(&cell->stored,
        &(totals){(int64_t)from->count, (int64_t)from->whole, (int64_t)from->min, (int64_t)from->max,
                  (int64_t)from->last, from->last_time_ns / WR_NS_PER_MS, from->last_offset});
    return cell;
}

static void enter_row(ledger *book, const sim_row *row) {
    model_cell *cell = enter_stored(book, row->size_ms, row->start_ms, row->series.identity, &row->cell);
    if (book->world->writes_once && cell->stored.count != (int64_t)row->cell.count)
        report(book->world, "partition %d wrote a series twice in the window at %" PRId64, book->partition,
               row->start_ms);
    if (!book->is_final || row->sketch.size == 0 || cell->series < 0) return;
    wr_sketch *sketch;
    wr_sketch_decode(&sketch, wr_identity_kind(row->series.identity), row->sketch, &(size_t){0});
    wr_sketch_merge(&cell->stored_sketch, sketch, &(size_t){0});
    wr_sketch_free(sketch);
}

static void enter_commits(ledger *book, const sim_transaction *commit) {
    if (!commit) return;
    enter_commits(book, commit->previous);
    expect_records(book, commit);
    for (size_t i = 0; i < commit->row_count; i++) enter_row(book, &commit->rows[i]);
}

/* An open window of the finest size has yet to be folded into the others. */
static void enter_open_window(ledger *book, const wr_window *window, const wr_window_sizes *sizes) {
    wr_map_cursor cursor = {0};
    for (const wr_entry *entry; (entry = wr_map_next(&window->map, &cursor));)
        for (size_t i = 0; i < sizes->count; i++)
            if (window->size_ms == sizes->ms[0] || window->size_ms == sizes->ms[i])
                enter_stored(book, sizes->ms[i], window->start_ms, wr_entry_identity(entry), &entry->cell);
}

static void enter_snapshot(ledger *book, wr_text snapshot) {
    wr_windows windows = {0};
    wr_series_map levels = {0};
    wr_text saved;
    if (wr_snapshot_read(snapshot, &windows, &levels, &saved, NULL) != WR_OK)
        report(book->world, "partition %d has a damaged snapshot", book->partition);
    if (book->is_final && windows.open_count)
        report(book->world, "partition %d has open windows after a bounded run", book->partition);
    for (size_t i = 0; i < windows.open_count; i++) enter_open_window(book, windows.open[i], &windows.sizes);
    if (book->world->has_state && !wr_text_equal(saved, wr_span(&book->digest, sizeof book->digest)))
        report(book->world, "partition %d has the wrong processor state", book->partition);
    wr_windows_free(&windows);
    wr_map_free(&levels);
}

static bool sketches_agree(const model_cell *cell) {
    if (cell->series % METRIC_COUNT == DISTINCT)
        return wr_sketch_distinct_count(cell->stored_sketch) == __builtin_popcountll(cell->values);
    for (int quarter = 0; quarter <= 4 && cell->series % METRIC_COUNT == HISTOGRAM; quarter++)
        if (wr_sketch_quantile(cell->stored_sketch, quarter / 4.0) !=
            wr_sketch_quantile(cell->expected_sketch, quarter / 4.0))
            return false;
    return true;
}

static void check(sim_world *world, int32_t partition, bool is_final) {
    static model_cell cells[MOST_CELLS];
    const sim_transaction *latest = world->database.tables.checkpoints[partition].latest;
    if (!latest) return;
    ledger book = {.world = world, .partition = partition, .is_final = is_final, .cells = cells};
    enter_commits(&book, latest);
    enter_snapshot(&book, latest->snapshot);
    for (model_cell *cell = cells; cell < cells + book.cell_count; cell++) {
        if (memcmp(&cell->expected, &cell->stored, sizeof(totals)) != 0 ||
            (is_final && !sketches_agree(cell)))
            report(world,
                   "partition %d below offset %" PRId64 " is not exact: series %d in the %" PRId64
                   " ms from %" PRId64 " has count %" PRId64 " and sum %" PRId64 "; the log gives %" PRId64
                   " and %" PRId64,
                   partition, latest->position.next_offset, cell->series, cell->size_ms, cell->start_ms,
                   cell->stored.count, cell->stored.sum, cell->expected.count, cell->expected.sum);
        if (!is_final) continue;
        wr_sketch_free(cell->expected_sketch);
        wr_sketch_free(cell->stored_sketch);
    }
}

void model_check_new_commits(sim_world *world) {
    for (int32_t i = 0; i < world->partitions; i++) {
        const sim_transaction *latest = world->database.tables.checkpoints[i].latest;
        if (latest == world->checked[i]) continue;
        world->checked[i] = latest;
        world->tally->commits++;
        trace(world, "partition %d is stored below offset %" PRId64, i,
              database_next_offset(&world->database, i));
        check(world, i, false);
    }
}

void model_check_end(sim_world *world, int32_t partition) {
    if (database_next_offset(&world->database, partition) != world->logs[partition].end)
        report(world, "partition %d is not stored to its end", partition);
    check(world, partition, true);
}

int64_t model_oldest_open_ms(const sim_world *world, int32_t partition) {
    const sim_transaction *latest = world->database.tables.checkpoints[partition].latest;
    wr_windows windows = {0};
    wr_series_map levels = {0};
    if (latest) wr_snapshot_read(latest->snapshot, &windows, &levels, &(wr_text){0}, NULL);
    int64_t oldest_ms = INT64_MAX;
    for (size_t i = 0; i < windows.open_count; i++)
        if (windows.open[i]->start_ms < oldest_ms) oldest_ms = windows.open[i]->start_ms;
    wr_windows_free(&windows);
    wr_map_free(&levels);
    return oldest_ms;
}
