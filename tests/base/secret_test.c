#include "base/settings.h"
#include "support/test.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static wr_config *config;
static wr_error error;
static char path[] = "/tmp/windrow-secret-XXXXXX";

static int create(void **) {
    return close(mkstemp(path)) || wr_config_create(&config) != WR_OK;
}

static int destroy(void **) {
    wr_config_destroy(config);
    return unlink(path);
}

static void save(wr_text bytes) {
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    assert_int_equal(fwrite(bytes.data, 1, bytes.size, file), bytes.size);
    fclose(file);
}

static void set_from(const char *setting, const char *suffix, const char *source) {
    char name[100];
    snprintf(name, sizeof name, "%s%s", setting, suffix);
    if (wr_config_set(config, name, source, &error) != WR_OK) fail_msg("%s", error.message);
}

static void every_secret_comes_from_a_file_or_a_variable(void **) {
    save(wr_str("of the file"));
    setenv("TEST_SECRET", "of the variable", 1);
    size_t secrets = 0;
    for (size_t i = 0; i < wr_setting_count; i++) {
        const wr_setting *setting = &wr_setting_rows[i].about;
        if (!setting->secret) continue;
        secrets++;
        set_from(setting->name, "_file", path);
        assert_string_equal(wr_config_get(config, setting->name, 0), "of the file");
        set_from(setting->name, "-ENV", "TEST_SECRET");
        assert_string_equal(wr_config_get(config, setting->name, 0), "of the variable");
    }
    assert_true(secrets >= 3);
}

static void a_file_reads_as_people_save_it(void **) {
    static const char *const cases[][2] = {
        {"pw\n", "pw"},
        {"pw\r\n", "pw"},
        {"pw\r", "pw"},
        {"\xEF\xBB\xBFpw\r\n\r\n", "pw"},
        {"\npw\n\n", "pw"},
        {" \npw\n \t\n ", "pw"},
        {" \"p #w\" \n", " \"p #w\" "},
        {"BEGIN\r\nkey\r\nEND\r\n", "BEGIN\nkey\nEND"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        save(wr_str(cases[i][0]));
        set_from("kafka.sasl.password", "_file", path);
        assert_string_equal(wr_config_get(config, "kafka.sasl.password", 0), cases[i][1]);
    }
}

static void assert_refused(const char *name, const char *source, const char *reason) {
    assert_int_equal(wr_config_set(config, name, source, &error), WR_MISUSE);
    assert_contains(error.message, name);
    assert_contains(error.message, reason);
    assert_null(strstr(error.message, "hunter2"));
    assert_string_equal(wr_config_get(config, "postgres", 0), "before");
}

static void a_missing_secret_names_its_cause_and_shows_nothing(void **) {
    set_from("postgres", "", "before");
    assert_refused("postgres_file", "password=hunter2", "No such file");
    assert_refused("postgres_file", "/", "directory");
    assert_refused("postgres_file", "/dev/zero", "1 MiB");
    assert_refused("postgres_env", "hunter2", "environment variable");
    save(wr_str("\xEF\xBB\xBF\r\n"));
    assert_refused("postgres_file", path, "is empty");
    save(wr_span("\xFF\xFEp\0w\0", 6));
    assert_refused("postgres_file", path, "UTF-16");
    assert_refused("pipeline_file", path, "unknown setting");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_secret_comes_from_a_file_or_a_variable),
        cmocka_unit_test(a_file_reads_as_people_save_it),
        cmocka_unit_test(a_missing_secret_names_its_cause_and_shows_nothing),
    };
    return cmocka_run_group_tests(tests, create, destroy);
}
