/* Opening the connection. */
#include "base/clock.h"
#include "postgres/connection.h"

#include <poll.h>
#include <stdio.h>
#include <unistd.h>

enum { OLDEST_SERVER = 140000 };

/* Comma-separated, as libpq takes them; NULL leaves a list as the connection string has it. */
typedef struct host_lists {
    const char *names, *addresses, *ports;
} host_lists;

static const char *option(const PQconninfoOption *options, const char *keyword) {
    for (; options->keyword; options++)
        if (strcmp(options->keyword, keyword) == 0 && options->val) return options->val;
    return "";
}

wr_status wr_pg_check_conninfo(const char *conninfo, wr_error *error) {
    const char *name_characters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-";
    if (conninfo[strspn(conninfo, name_characters)] == '\0') return WR_OK; /* a database's name, or nothing */

    char *complaint = NULL; /* may quote the password */
    PQconninfoOption *options = PQconninfoParse(conninfo, &complaint);
    if (!options && !complaint) return wr_fail_no_memory(error);
    PQfreemem(complaint);
    /* An unescaped @ or / in a URI's password moves a part of it to where messages would show it. */
    bool readable =
        options && !(strncmp(conninfo, "postgres", strlen("postgres")) == 0 &&
                     (strchr(option(options, "host"), '@') || strchr(option(options, "port"), '@') ||
                      strchr(option(options, "dbname"), '@')));
    PQconninfoFree(options);
    if (readable) return WR_OK;
    return wr_fail(error, WR_MISUSE,
                   "the setting postgres is not a connection string (it is not shown, as it may hold a "
                   "password): write \"host=HOST dbname=NAME user=USER\", or "
                   "postgresql://USER:PASSWORD@HOST/NAME with any @ or / in the password percent-encoded");
}

static void log_notice(void *user, const PGresult *notice) {
    const wr_pg *pg = user;
    const char *severity = PQresultErrorField(notice, PG_DIAG_SEVERITY_NONLOCALIZED);
    const char *message = PQresultErrorField(notice, PG_DIAG_MESSAGE_PRIMARY);
    bool grave = severity && (strcmp(severity, "WARNING") == 0 || strcmp(severity, "FATAL") == 0);
    wr_log(&pg->config->logger, grave ? WR_LOG_WARNING : WR_LOG_INFO, "Postgres: %s", message ? message : "");
}

static wr_status start(wr_pg *pg, const host_lists *hosts) {
    char unacknowledged_ms[24];
    snprintf(unacknowledged_ms, sizeof unacknowledged_ms, "%lld", (long long)pg->config->store_timeout_ms);
    /* A claim records this name, so that an operator can find the process. */
    char host[256] = "", process[sizeof host + 32];
    gethostname(host, sizeof host - 1);
    snprintf(process, sizeof process, "windrow %ld@%s", (long)getpid(), host);
    /* The connection string, given as dbname, overrides what stands before it. */
    const char *settings[][2] = {
        {"fallback_application_name", process},
        {"target_session_attrs", "read-write"},
        {"keepalives_idle", "10"},
        {"keepalives_interval", "5"},
        {"keepalives_count", "3"},
        {"tcp_user_timeout", unacknowledged_ms},
        {"dbname", pg->config->postgres},
        {"client_encoding", "UTF8"},
        {"host", hosts->names},
        {"hostaddr", hosts->addresses},
        {"port", hosts->ports},
    };
    enum { COUNT = sizeof settings / sizeof *settings };
    const char *keywords[COUNT + 1] = {0}, *values[COUNT + 1] = {0};
    for (size_t i = 0; i < COUNT; i++) {
        keywords[i] = settings[i][0];
        values[i] = settings[i][1];
    }
    PQfinish(pg->link);
    pg->link = PQconnectStartParams(keywords, values, true);
    if (!pg->link) return wr_fail_no_memory(pg->error);
    PQsetNoticeReceiver(pg->link, log_notice, pg);
    return WR_OK;
}

static wr_status finish_handshake(wr_pg *pg, int64_t until_ms) {
    PostgresPollingStatusType step = PGRES_POLLING_WRITING;
    while (step != PGRES_POLLING_OK && PQstatus(pg->link) != CONNECTION_BAD) {
        WR_TRY(wr_pg_wait(pg, step == PGRES_POLLING_READING ? POLLIN : POLLOUT, until_ms));
        step = PQconnectPoll(pg->link);
    }
    if (step == PGRES_POLLING_OK && PQsetnonblocking(pg->link, true) == 0) return WR_OK;
    /* libpq gives no SQLSTATE here. A refusal in another language is merely tried again. */
    const char *message = PQerrorMessage(pg->link);
    bool refused = PQconnectionNeedsPassword(pg->link) || strstr(message, "authentication failed") ||
                   strstr(message, "does not exist");
    return wr_pg_fail_with_link(pg, refused ? WR_FAILED : WR_RETRY, "cannot connect to Postgres");
}

static int64_t entries(const char *list) {
    int64_t count = 1;
    for (; *list; list++) count += *list == ',';
    return count;
}

static const char *without_first(const char *list) {
    const char *comma = strchr(list, ',');
    return comma ? comma + 1 : list;
}

static const char *last_entry(const char *list) {
    const char *comma = strrchr(list, ',');
    return comma ? comma + 1 : list;
}

static bool has_tried_last(const wr_pg *pg, const host_lists *hosts) {
    return strcmp(PQhost(pg->link), last_entry(*hosts->names ? hosts->names : hosts->addresses)) == 0 &&
           (!*last_entry(hosts->ports) || strcmp(PQport(pg->link), last_entry(hosts->ports)) == 0);
}

/* libpq moves on from a host that refuses. But it gives up at one that accepts and hangs up, as a proxy
 * to a dead server does, and when polled it waits for ever on a silent one. So each host gets a share of
 * the time, and after either we start again from the next. */
static wr_status try_hosts(wr_pg *pg, host_lists hosts, int64_t until_ms) {
    wr_error silence = {""}; /* libpq's message would name only the hosts after it */
    for (int64_t left = entries(*hosts.names ? hosts.names : hosts.addresses);; left--) {
        int64_t now_ms = wr_steady_ms();
        wr_status status = finish_handshake(pg, now_ms + (until_ms - now_ms) / left);
        bool gave_up_early = status == WR_RETRY && left > 1 && !has_tried_last(pg, &hosts);
        if (status != WR_OK && status != WR_TIMEOUT && !gave_up_early && silence.message[0] && pg->error)
            return wr_fail(pg->error, status, "%s; before that, %s", pg->error->message, silence.message);
        if (status != WR_TIMEOUT && !gave_up_early) return status;
        if (status == WR_TIMEOUT)
            wr_fail(&silence, status, "no answer in time from %s port %s", PQhost(pg->link),
                    PQport(pg->link));
        if (left == 1) return wr_fail(pg->error, WR_RETRY, "cannot connect to Postgres: %s", silence.message);
        hosts = (host_lists){without_first(hosts.names), without_first(hosts.addresses),
                             without_first(hosts.ports)};
        WR_TRY(start(pg, &hosts));
    }
}

static wr_status check_server(wr_pg *pg) {
    if (PQserverVersion(pg->link) < OLDEST_SERVER)
        return wr_fail(pg->error, WR_FAILED,
                       "windrow needs Postgres 14 or newer, and this server is version %d",
                       PQserverVersion(pg->link) / 10000);
    /* In any other encoding, one character that it lacks would fail a flush for ever. */
    const char *encoding = PQparameterStatus(pg->link, "server_encoding");
    if (encoding && strcmp(encoding, "UTF8") != 0 && strcmp(encoding, "SQL_ASCII") != 0)
        return wr_fail(pg->error, WR_FAILED, "the database's encoding is %s, and windrow needs UTF8",
                       encoding);
    return WR_OK;
}

static wr_status open_link(wr_pg *pg) {
    int64_t until_ms = wr_steady_ms() + pg->config->start_timeout_ms;
    WR_TRY(start(pg, &(host_lists){0}));
    PQconninfoOption *options = PQconninfo(pg->link); /* with the environment's and a service file's */
    if (!options) return wr_fail_no_memory(pg->error);
    host_lists hosts = {option(options, "host"), option(options, "hostaddr"), option(options, "port")};
    wr_status status = try_hosts(pg, hosts, until_ms < pg->deadline_ms ? until_ms : pg->deadline_ms);
    PQconninfoFree(options);
    return status == WR_OK ? check_server(pg) : status;
}

void wr_pg_renew_deadline(wr_pg *pg) {
    pg->deadline_ms = wr_steady_ms() + pg->config->store_timeout_ms;
}

wr_status wr_pg_enter(wr_pg *pg, wr_error *error) {
    pg->error = error;
    pg->sqlstate[0] = '\0';
    wr_pg_renew_deadline(pg);
    if (pg->link) return WR_OK;

    wr_status status = open_link(pg);
    if (status != WR_OK) {
        PQfinish(pg->link);
        pg->link = NULL;
    } else if (pg->store.connections_lost > 0) {
        wr_log(&pg->config->logger, WR_LOG_INFO, "reconnected to Postgres at %s port %s", PQhost(pg->link),
               PQport(pg->link));
    }
    return status;
}
