/* Aligned columns on standard output. The first rows decide the widths, and later ones are printed as they
 * come. */
#ifndef EXAMPLES_ADMIN_TABLE_H
#define EXAMPLES_ADMIN_TABLE_H

#include <windrow/base.h>

enum { TABLE_MOST_COLUMNS = 40, TABLE_MEASURED_ROWS = 200 };

/* Starts zeroed. The first row is the heading. */
typedef struct table {
    char *cells[TABLE_MEASURED_ROWS][TABLE_MOST_COLUMNS];
    int widths[TABLE_MOST_COLUMNS];
    bool is_numeric[TABLE_MOST_COLUMNS]; /* the caller's to set: such a column aligns to the right */
    int rows, columns, next_column;
    bool is_measured;
} table;

/* Copies the cell, as printable text. */
void table_bytes(table *self, wr_text cell);
void table_cell(table *self, const char *format, ...) WR_PRINTF(2, 3);
void table_end_row(table *self);

/* A whole row of names, which end with NULL. A name that starts with '>' is that of a numeric column. */
void table_heading(table *self, const char *const *names);

/* Prints the rows that it still holds. */
void table_flush(table *self);

#endif
