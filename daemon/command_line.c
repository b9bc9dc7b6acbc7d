#include "daemon/command_line.h"

#include <stdlib.h>

bool command_line_take_once(const char **value, const char *name, struct fault *fault)
{
    if (*value != NULL)
        return fault_set(fault, "%s is given twice", name);
    *value = optarg;
    return true;
}

int command_line_fail(const struct command_syntax *syntax, const struct fault *fault)
{
    (void)fprintf(stderr, "harecast %s: %s\n", syntax->name, fault->why.message);
    return EXIT_FAILURE;
}

/* `fault` is NULL when getopt has named the cause. */
static int misuse(const struct command_syntax *syntax, const struct fault *fault)
{
    if (fault != NULL)
        command_line_fail(syntax, fault);
    (void)fprintf(stderr, "harecast %s --help lists the options\n", syntax->name);
    return EXIT_USAGE;
}

static bool check_no_stray(const struct command_syntax *syntax, const char *stray,
                           struct fault *fault)
{
    if (stray == NULL)
        return true;
    if (syntax->stray_advice == NULL)
        return fault_set(fault, "\"%s\" belongs to no option", stray);
    return fault_set(fault, "\"%s\" belongs to no option; %s", stray, syntax->stray_advice);
}

int command_line_parse(const struct command_syntax *syntax, void *given, int argc, char **argv)
{
    struct fault fault;
    bool wants_help = false;
    for (int option; (option = getopt_long(argc, argv, "c:h", syntax->options, NULL)) != -1;) {
        if (option == '?')
            return misuse(syntax, NULL);
        if (option == 'h')
            wants_help = true;
        else if (!syntax->take_option(given, option, &fault))
            return misuse(syntax, &fault);
    }
    if (wants_help) {
        (void)fputs(syntax->help, stdout);
        return EXIT_SUCCESS;
    }
    bool is_good = check_no_stray(syntax, argv[optind], &fault) && syntax->check(given, &fault);
    return is_good ? GO_ON : misuse(syntax, &fault);
}
