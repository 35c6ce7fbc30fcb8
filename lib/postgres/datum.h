/* Values of keyed rows and of a hook's statements, to and from Postgres's binary forms. */
#ifndef WR_POSTGRES_DATUM_H
#define WR_POSTGRES_DATUM_H

#include "postgres/connection.h"

/* Of a type up to WR_JSON. */
typedef struct wr_pg_type_facts {
    const char *name;
    wr_pg_type id, array_id;
} wr_pg_type_facts;

const wr_pg_type_facts *wr_pg_facts_of(wr_type type);

/* One field. Not for an array. */
void wr_wire_datum(wr_buffer *out, const wr_datum *datum);

/* Borrows from `rows`. False for a type that no wr_type stands for. */
bool wr_pg_datum(const PGresult *rows, int row, int column, wr_datum *out);

static inline wr_text wr_pg_text(const PGresult *rows, int row, int column) {
    return wr_span(PQgetisnull(rows, row, column) ? NULL : PQgetvalue(rows, row, column),
                   (size_t)PQgetlength(rows, row, column));
}

#endif
