/* What the libFuzzer targets share. A failed assertion ends the program, which keeps the input. */
#ifndef TESTS_FUZZ_FUZZ_H
#define TESTS_FUZZ_FUZZ_H

#include "support/rig.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Feeds the record twice, with a restart between. Whatever it holds, it must be taken, survive the
 * snapshot, and count as much the second time as the first. */
void check_record(wr_processor processor, wr_text value);

#endif
