/* The command line: chooses where the settings come from, and checks them or runs the service. */
#include <getopt.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>

#include <config.h>

#include "bridge/util/memory.h"
#include "daemon/commands.h"
#include "daemon/config/config.h"
#include "daemon/service.h"
#include "http/auth/credential_cache.h"

static const char help[] =
    "Usage: harecast -c FILE [--check]\n"
    "       harecast --feed NAME=EXCHANGE [--broker URL] [--listen ADDRESS]\n"
    "       harecast reload PID\n"
    "       harecast revoke --help\n"
    "       harecast token --help\n"
    "       harecast try --help\n"
    "Delivers RabbitMQ messages to web browsers. Runs in the foreground, and logs to stderr.\n"
    "\n"
    "  -c, --config FILE         read the settings from FILE; see harecast.conf(5)\n"
    "      --check               only check them: exit 0, or 1 with FILE:LINE: cause\n"
    "      --feed NAME=EXCHANGE  without a file, serve all of EXCHANGE as the public feed NAME,\n"
    "                            to pages from any loopback origin; may be repeated\n"
    "      --broker URL          the broker for --feed (default: guest on localhost)\n"
    "      --listen ADDRESS      the address for --feed, which then has no admin port\n"
    "                            (default: 127.0.0.1:8080, and admin on 127.0.0.1:8081)\n"
    "  -h, --help                print this help\n"
    "      --version             print the version\n"
    "\n"
    "SIGHUP reads FILE again; harecast reload does so and waits for the result.\n"
    "SIGTERM sends the clients away and exits.\n";

struct command {
    const char *path;
    bool check_only, has_feed, has_broker, has_listen;
    struct buffer text; /* --feed, --broker and --listen, written as a configuration */
};

static int misuse(const char *cause)
{
    if (cause != NULL)
        (void)fprintf(stderr, "harecast: %s\n", cause);
    (void)fputs("harecast --help lists the options\n", stderr);
    return EXIT_USAGE;
}

static void add_quoted(struct buffer *text, const char *before, struct slice value,
                       const char *after)
{
    buffer_printf(text, "%s'", before);
    for (size_t i = 0; i < value.len; i++) {
        if (value.data[i] == '\'' || value.data[i] == '\\')
            buffer_add_byte(text, '\\');
        buffer_add_byte(text, value.data[i]);
    }
    buffer_printf(text, "'%s", after);
}

static int add_feed(struct command *command, const char *argument)
{
    struct slice exchange = slice_of(argument), name;
    if (!slice_split(&exchange, '=', &name) || exchange.len == 0)
        return misuse("--feed takes NAME=EXCHANGE, as in --feed news=amq.topic");
    add_quoted(&command->text, "feed ", name, " { mode = queue public = true bind = '#' ");
    add_quoted(&command->text, "exchange = ", exchange, " }\n");
    command->has_feed = true;
    return GO_ON;
}

static int take_option(struct command *command, int option)
{
    switch (option) {
    case 'c':
        if (command->path != NULL)
            return misuse("-c is given twice, and only one file can be read");
        command->path = optarg;
        return GO_ON;
    case 'k':
        command->check_only = true;
        return GO_ON;
    case 'f':
        return add_feed(command, optarg);
    case 'b':
        if (command->has_broker)
            return misuse("--broker is given twice; for a list of URLs, use -c FILE");
        command->has_broker = true;
        add_quoted(&command->text, "broker main { url = ", slice_of(optarg), " }\n");
        return GO_ON;
    case 'l':
        if (command->has_listen)
            return misuse("--listen is given twice; for several addresses, use -c FILE");
        command->has_listen = true;
        add_quoted(&command->text, "listen = ", slice_of(optarg), " admin_listen = ''\n");
        return GO_ON;
    case 'h':
        (void)fputs(help, stdout);
        return EXIT_SUCCESS;
    case 'v':
        (void)puts("harecast " PACKAGE_VERSION);
        return EXIT_SUCCESS;
    default:
        return misuse(NULL); /* getopt has named the cause */
    }
}

/* An exit status, or GO_ON. */
static int parse(struct command *command, int argc, char **argv)
{
    static const struct option options[] = {
        {"config", required_argument, NULL, 'c'}, {"check", no_argument, NULL, 'k'},
        {"feed", required_argument, NULL, 'f'},   {"broker", required_argument, NULL, 'b'},
        {"listen", required_argument, NULL, 'l'}, {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'v'},      {0},
    };
    for (int option; (option = getopt_long(argc, argv, "c:h", options, NULL)) != -1;) {
        int status = take_option(command, option);
        if (status != GO_ON)
            return status;
    }
    if (optind < argc)
        return misuse("an argument belongs to no option; a file is given as -c FILE");
    if (command->path != NULL && command->text.len > 0)
        return misuse("--feed, --broker and --listen are for running without -c FILE");
    if (command->path == NULL && !command->has_feed)
        return misuse("give -c FILE, or --feed NAME=EXCHANGE for a first look");
    return GO_ON;
}

static struct settings *load_file(const char *path, struct buffer *error)
{
    struct refusal why;
    struct settings *settings = config_load(path, error);
    if (settings == NULL || credential_cache_check_first_keys(&settings->auth, &why))
        return settings;
    buffer_printf(error, "%s: jwks: %s", path, why.message);
    refcount_release(&settings->refcount);
    return NULL;
}

static struct settings *load(struct command *command, struct buffer *error)
{
    if (command->path != NULL)
        return load_file(command->path, error);
    struct fault fault;
    buffer_add_text(&command->text, "drain_time = 0s\n");
    struct settings *settings = config_parse(buffer_text(&command->text), ".", &fault);
    if (settings == NULL)
        buffer_printf(error, "harecast: %s", fault.why.message);
    else
        settings->allow_loopback_origins = true;
    return settings;
}

static int run(struct command *command)
{
    struct buffer error = {0};
    struct settings *settings = load(command, &error);
    if (settings == NULL) {
        (void)fprintf(stderr, "%s\n", buffer_text(&error));
        buffer_free(&error);
        return EXIT_FAILURE;
    }
    int status = EXIT_SUCCESS;
    if (command->check_only)
        (void)printf("the settings are good: %zu feed%s\n", settings->feed_count,
                     settings->feed_count == 1 ? "" : "s");
    else
        status = service_run(settings, command->path);
    refcount_release(&settings->refcount);
    return status;
}

int main(int argc, char **argv)
{
    memory_configure();
    if (sodium_init() < 0) {
        (void)fputs("harecast: the system has no source of random numbers\n", stderr);
        return EXIT_FAILURE;
    }
    if (argc > 1 && strcmp(argv[1], "token") == 0)
        return token_command(argc - 1, argv + 1);
    if (argc > 1 && strcmp(argv[1], "revoke") == 0)
        return revoke_command(argc - 1, argv + 1);
    if (argc > 1 && strcmp(argv[1], "try") == 0)
        return try_command(argc - 1, argv + 1);
    if (argc > 1 && strcmp(argv[1], "reload") == 0)
        return reload_command(argc - 1, argv + 1);

    struct command command = {0};
    int status = parse(&command, argc, argv);
    if (status == GO_ON)
        status = run(&command);
    buffer_free(&command.text);
    return status;
}
