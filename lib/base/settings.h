/* The settings table, and how each row's text becomes a field of the config. */
#ifndef WR_BASE_SETTINGS_H
#define WR_BASE_SETTINGS_H

#include "base/config.h"
#include "base/quantity.h"

#define WR_KAFKA_PREFIX "kafka."

typedef struct wr_setting {
    const char *name;
    const char *type;
    const char *range;         /* "" where the type says it all */
    const char *default_value; /* "" for none */
    const char *help;
    bool repeats; /* each wr_config_set adds a value; the first replaces the default */
    bool secret;
} wr_setting;

typedef struct wr_setting_row wr_setting_row;

/* Fills `field` from all of a setting's values, which it may borrow. Returns NULL, or what is wrong. */
typedef const char *(*wr_setting_parser)(void *field, const wr_setting_row *row, const wr_strings *values);

struct wr_setting_row {
    wr_setting about;
    wr_setting_parser parse; /* NULL for text that any value suits and no field holds */
    size_t field;            /* its offset in wr_config */
    wr_measure measure;
    const char *least, *most;
};

extern const wr_setting_row wr_setting_rows[];
extern const size_t wr_setting_count;

/* In any letter case, and with `-` for `_`. NULL when there is none. */
const wr_setting_row *wr_setting_find(const char *name);

/* UTF-8 without control characters. */
bool wr_is_printable(const char *text);

#endif
