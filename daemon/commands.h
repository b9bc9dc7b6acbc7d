/* The subcommands. Each takes its own name as argv[0], and returns its exit status. */
#pragma once

#include <sys/signalfd.h>

#include "daemon/command_line.h"

int token_command(int argc, char **argv);
int try_command(int argc, char **argv);
int reload_command(int argc, char **argv);
int revoke_command(int argc, char **argv);

/* For the service: answers the reload command that sent this SIGHUP, if one did. `refusal` is NULL
 * for success. It does not block. */
void reload_command_answer(const struct signalfd_siginfo *signal, const char *refusal);
