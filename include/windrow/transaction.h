/* The transaction hook: a processor's own SQL inside a flush's transaction, after all of its rows.
 *
 * The hook runs on a writer thread, at once with other partitions' hooks and with `record`, and perhaps
 * several times for one flush, of which one commits. So it must change nothing but through these calls,
 * which are for that thread and that run. Once one has failed, the rest fail too; the flush is rolled
 * back and tried again, as it is when the hook returns anything but WR_OK. */
#ifndef WINDROW_TRANSACTION_H
#define WINDROW_TRANSACTION_H

#include <windrow/processor.h>

/* What the flush holds: its summary, the rows of its windows (late and spilt ones are only a part of a
 * window's total), and its keyed rows, with any that a table refused. */
WR_API const wr_flush *wr_transaction_flush(const wr_transaction *transaction);
WR_API void wr_transaction_rows(const wr_transaction *transaction, wr_row_fn visit, void *user);
WR_API void wr_transaction_keyed_rows(const wr_transaction *transaction, wr_keyed_row_fn visit, void *user);

/* Waits until no other flush of this pipeline, in any process, holds one of these names, and holds them
 * until the commit. Give all in one call, in any order: a second call could deadlock, and is WR_MISUSE. */
WR_API wr_status wr_transaction_lock(wr_transaction *transaction, const wr_text *names, size_t count);

/* One row of a result, lent for the call, which may use the transaction. A failure ends the visit.
 * `numeric` comes as WR_REAL; cast a type that wr_type lacks to text. */
typedef wr_status (*wr_result_fn)(void *user, const wr_datum *values, size_t count);

enum { WR_MAX_PARAMETERS = 16 };

/* Runs one statement, which sees this flush's rows and all that others committed before it began.
 * `visit` may be NULL. Fails with WR_RETRY, WR_NO_MEMORY, WR_MISUSE or WR_FAILED. */
WR_API wr_status wr_sql(wr_transaction *transaction, const char *sql, const wr_datum *parameters,
                        size_t count, wr_result_fn visit, void *user);

/* As wr_emit. These messages follow those of the flush's records. */
WR_API wr_status wr_transaction_emit(wr_transaction *transaction, const wr_message *message);

#endif
