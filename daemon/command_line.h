/* Reads a subcommand's options, and reports mistakes in them. */
#pragma once

#include <getopt.h>

#include "daemon/config/fault.h"

enum {
    GO_ON = -1, /* in place of an exit status */
    EXIT_USAGE = 2,
};

/* `given` is the subcommand's own record of its options. */
struct command_syntax {
    const char *name, *help;
    const struct option *options; /* with --config as 'c' and --help as 'h' */
    const char *stray_advice;     /* optional: for an argument that belongs to no option */

    /* Takes any of the options but --help. Its argument is in `optarg`. */
    bool (*take_option)(void *given, int option, struct fault *fault);

    /* Checks the options together, once all have been taken. */
    bool (*check)(void *given, struct fault *fault);
};

/* Returns GO_ON, or the exit status once it has printed the help or what is wrong. */
int command_line_parse(const struct command_syntax *syntax, void *given, int argc, char **argv);

/* Takes `optarg`, for an option that may not be repeated. */
bool command_line_take_once(const char **value, const char *name, struct fault *fault);

/* Prints the fault under the subcommand's name, and returns EXIT_FAILURE. */
int command_line_fail(const struct command_syntax *syntax, const struct fault *fault);
