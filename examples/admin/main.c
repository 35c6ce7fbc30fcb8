/* windrow-admin: looks at pipelines and mends them. */
#include "admin/admin.h"

#include <errno.h>
#include <locale.h>

int main(int argc, char **argv) {
    setlocale(LC_CTYPE, "C.UTF-8"); /* stored text is UTF-8, whatever the user's locale */
    const program_command commands[] = {status_command, query_command, dead_letters_command, migrate_command,
                                        resume_command, prune_command, drop_command,         {0}};
    wr_config *config = create_config();
    int code = run_command(config, commands, argc, argv);
    wr_config_destroy(config);
    if (fflush(stdout) != 0 || ferror(stdout))
        die(EXIT_FAILURE, "cannot write the output: %s", strerror(errno));
    return code;
}
