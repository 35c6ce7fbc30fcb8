#include "admin/table.h"

#include "admin/text.h"
#include "common/program.h"

#include <stdarg.h>
#include <sys/param.h>

enum { MOST_PADDING = 60 }; /* one long cell must not widen every row */

void table_bytes(table *self, wr_text cell) {
    int column = self->next_column++;
    char *text = self->cells[self->rows][column] = printable(cell);
    if (!self->is_measured)
        self->widths[column] = MAX(self->widths[column], MIN(text_width(text), MOST_PADDING));
}

void table_cell(table *self, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    SCOPED_TEXT text = text_format_list(format, arguments);
    va_end(arguments);
    table_bytes(self, wr_str(text));
}

void table_end_row(table *self) {
    self->columns = self->next_column;
    self->next_column = 0;
    if (++self->rows == TABLE_MEASURED_ROWS || self->is_measured) table_flush(self);
}

void table_heading(table *self, const char *const *names) {
    for (; *names; names++) {
        bool is_numeric = self->is_numeric[self->next_column] = **names == '>';
        table_bytes(self, wr_str(*names + is_numeric));
    }
    table_end_row(self);
}

static void print_row(const table *self, char *const *cells) {
    int owed = 0; /* spaces are printed only before more text */
    for (int column = 0; column < self->columns; column++) {
        int padding = MAX(self->widths[column] - text_width(cells[column]), 0);
        if (self->is_numeric[column]) owed += padding;
        if (*cells[column]) printf("%*s%s", owed, "", cells[column]);
        owed = (*cells[column] ? 0 : owed) + 2 + (self->is_numeric[column] ? 0 : padding);
        free(cells[column]);
    }
    putchar('\n');
}

void table_flush(table *self) {
    for (int row = 0; row < self->rows; row++) print_row(self, self->cells[row]);
    self->rows = 0;
    self->is_measured = true;
}
