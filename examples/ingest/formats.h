/* Whether a body has the form of its route's format. What it means is for the pipeline to judge. */
#ifndef EXAMPLES_INGEST_FORMATS_H
#define EXAMPLES_INGEST_FORMATS_H

#include <windrow/windrow.h>

/* When it returns false, `problem` says why. The body is not empty. */
typedef bool (*format_check)(wr_text body, wr_error *problem);

/* NULL for an unknown name. */
format_check find_format(const char *name);

#endif
