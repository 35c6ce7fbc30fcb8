/* Reads a JSON file piece by piece, so that its size does not matter and each piece has a place. Every
 * mistake ends the program. */
#ifndef EXAMPLES_TARGETING_READER_H
#define EXAMPLES_TARGETING_READER_H

#include "common/json.h"

typedef struct place {
    const char *file;
    uint64_t line, column;
} place;

[[noreturn]] void refuse(place where, const char *format, ...) WR_PRINTF(2, 3);

typedef struct json_reader {
    input in;
    const char *file;
    uint64_t column;
    bool just_entered;
} json_reader;

/* "-" is standard input. */
json_reader reader_open(const char *path);

/* Refuses anything but space after the last value. */
void reader_close(json_reader *from);

/* Where the next piece starts. */
place reader_place(json_reader *from);

/* Steps into an object ('{') or a list ('['). `what` names it in a refusal. */
void reader_enter(json_reader *from, char bracket, const char *what);

/* Moves to the list's next element, or steps out and returns false. */
bool reader_next_element(json_reader *from);

/* Moves to the value of the object's next member and returns the index of its name, or steps out and returns
 * -1. Refuses a name that is not among `names`, which end with NULL, or whose bit is already in `seen`. */
int reader_next_member(json_reader *from, const char *const *names, unsigned *seen);

/* The caller releases the value. `spelling`, unless NULL, is lent until the next call. */
json_t *reader_value(json_reader *from, wr_text *spelling);

/* The index of `name` among `names`. Refuses any other. */
int known_name(place where, const char *name, const char *const *names);

#endif
