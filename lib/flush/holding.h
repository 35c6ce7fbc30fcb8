/* Records that wait, in order, behind one whose reference data is being loaded. */
#ifndef WR_FLUSH_HOLDING_H
#define WR_FLUSH_HOLDING_H

#include "base/buffer.h"

typedef struct wr_holding {
    wr_buffer records;
} wr_holding;

#endif
