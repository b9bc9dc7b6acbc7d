/* `harecast token`: prints a token signed with the shared secret, for a first try. */
#pragma once

/* argv[0] is "token". Returns the exit status. */
int token_command(int argc, char **argv);
