/* What all loops know together: how many sessions there are, and which session of each browser
 * may hold a connect. Thread: any. */
#pragma once

#include "http/bayeux/line.h"

/* Counts one more session, unless that makes more than `total_max` or too many for the address. */
bool bayeux_census_admit(const char *address, unsigned total_max, struct refusal *why);
void bayeux_census_leave(const char *address);

/* A browser has six connections for all its tabs, so only one of them may wait on one. False if
 * another line of this browser does. Give the place up before releasing the line. */
bool bayeux_census_hold(const struct bayeux_line *line);
void bayeux_census_let_go(const struct bayeux_line *line);
