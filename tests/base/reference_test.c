/* The table at the end of docs/settings.md is made from the settings table. `--write` renews it. */
#include "base/settings.h"
#include "support/test.h"

#include <stdio.h>
#include <stdlib.h>

static const char heading[] = "| Name | Type | Range | Default | Meaning |\n|---|---|---|---|---|\n";

static char *read_page(void) {
    FILE *file = fopen(SETTINGS_PAGE, "r");
    assert_non_null(file);
    char *page = NULL;
    size_t capacity = 0;
    assert_true(getdelim(&page, &capacity, '\0', file) > 0);
    fclose(file);
    return page;
}

static void print_page(FILE *out, const char *old_page) {
    const char *table = strstr(old_page, heading);
    assert_non_null(table);
    fprintf(out, "%.*s%s", (int)(table - old_page), old_page, heading);
    for (size_t i = 0; i < wr_setting_count; i++) {
        const wr_setting *setting = &wr_setting_rows[i].about;
        fprintf(out, "| `%s` | %s%s%s | %s | %s | %s |\n", setting->name, setting->type,
                setting->repeats ? "; repeats" : "", setting->secret ? "; secret" : "", setting->range,
                setting->default_value, setting->help);
    }
}

static void the_page_is_current(void **) {
    char *page = read_page(), *current = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&current, &size);
    print_page(out, page);
    fclose(out);
    bool same = strcmp(page, current) == 0;
    free(page);
    free(current);
    if (!same) fail_msg("docs/settings.md is out of date: run base_reference_test --write");
}

static int write_page(void) {
    char *page = read_page();
    FILE *out = fopen(SETTINGS_PAGE, "w");
    if (out) print_page(out, page);
    free(page);
    return !out || fclose(out) != 0;
}

int main(int argc, char **argv) {
    if (argc == 2 && strcmp(argv[1], "--write") == 0) return write_page();
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_page_is_current)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
