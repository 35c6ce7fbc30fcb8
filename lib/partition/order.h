/* Makes a sealed batch ready for a store: ids, rows in index order, and which series are new. */
#ifndef WR_PARTITION_ORDER_H
#define WR_PARTITION_ORDER_H

#include "partition/seal.h"

typedef struct wr_stored_id {
    wr_series_id id;
    uint8_t batches_unseen;
} wr_stored_id;

/* Series known to be stored, in id order. It belongs to one claim, since under another the database
 * may have gone back. Forgetting a series only costs writing it again. */
typedef struct wr_stored_series {
    wr_stored_id *ids;
    size_t count;
} wr_stored_series;

/* Fails with WR_NO_MEMORY, and can be called again. */
wr_status wr_sealed_order(wr_sealed *sealed, wr_stored_series *stored);

/* After the batch has committed. Series that have stayed away are forgotten. */
void wr_stored_series_learn(wr_stored_series *stored, const wr_batch *batch);
void wr_stored_series_free(wr_stored_series *stored);

#endif
