# One non-recursive build. Each area lists its own files in a fragment, by adding to:
#   libharecast_a_SOURCES  sources and headers
#   unit_tests             tests/unit/test_MODULE, built from the .c file of that name
#   web_files              files of http/web/ to embed in the program
#   EXTRA_DIST             whatever else belongs in the tarball

AM_CPPFLAGS = -D_GNU_SOURCE -I$(top_srcdir) $(DEPS_CFLAGS) $(CMOCKA_CFLAGS)
AM_CFLAGS = -std=c11 -pthread -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes \
	-Wmissing-prototypes -Wvla $(CHECK_CFLAGS)
AM_LDFLAGS = -Wl,--as-needed
ARFLAGS = cr
LDADD = libharecast.a $(DEPS_LIBS) $(CMOCKA_LIBS)

# Everything but main(), so that the program and the unit tests link the same objects.
noinst_LIBRARIES = libharecast.a
libharecast_a_SOURCES = http/assets.c http/assets.h
nodist_libharecast_a_SOURCES = http/assets_table.c

bin_PROGRAMS =
noinst_PROGRAMS =
EXTRA_PROGRAMS =
unit_tests =
web_files =
check_PROGRAMS = $(unit_tests)
TESTS = $(unit_tests)
CLEANFILES = http/assets_table.c
EXTRA_DIST = CHANGELOG.md LICENSE debian docs run scripts tests/package tests/system $(web_files) \
	.clang-format .clang-tidy .npmrc eslint.config.js package.json package-lock.json tsconfig.json

http/assets_table.c: scripts/embed $(web_files) Makefile
	$(AM_V_GEN)$(MKDIR_P) http && $(srcdir)/scripts/embed $(srcdir) $(web_files) >$@.tmp && mv $@.tmp $@

include bridge/core.am
include bridge/entry.am
include bridge/access.am
include amqp/amqp.am
include http/core.am
include http/access.am
include http/stomp/stomp.am
include http/bayeux/bayeux.am
include http/admin/admin.am
include http/web/web.am
include daemon/daemon.am
include systemd/systemd.am
include tests/bench/bench.am
include tests/fuzz/fuzz.am
