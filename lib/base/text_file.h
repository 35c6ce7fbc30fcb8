/* Small text files, as editors and secret stores save them. */
#ifndef WR_BASE_TEXT_FILE_H
#define WR_BASE_TEXT_FILE_H

#include <windrow/base.h>

#define WR_BYTE_ORDER_MARK "\xEF\xBB\xBF"

/* Reads up to 1 MiB, for the caller to free. Every kind of line end becomes "\n", and a byte order mark is
 * dropped. Messages call the file `shown`. Fails with WR_MISUSE or WR_NO_MEMORY. */
wr_status wr_text_file_read(char **out, const char *path, const char *shown, wr_error *error);

/* The same without the line ends and blank lines around it. Spaces on its own lines stay. Fails if nothing
 * else is there. */
wr_status wr_secret_file_read(char **out, const char *path, const char *shown, wr_error *error);

#endif
