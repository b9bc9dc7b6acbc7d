/* The clock, giving up, templates and loopback sockets. */
#include "tests/bench/generator/support.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

double support_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

void support_fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    _Exit(1);
}

void *support_allocate(size_t size)
{
    void *memory = calloc(1, size);
    if (memory == NULL)
        support_fail("out of memory");
    return memory;
}

const char *support_text(const json_t *object, const char *name)
{
    return json_string_value(json_object_get(object, name));
}

double support_number(const json_t *object, const char *name)
{
    return json_number_value(json_object_get(object, name));
}

size_t support_expand(char *out, size_t room, const char *pattern, const char *names,
                      const char *const values[])
{
    size_t size = 0;
    while (*pattern != '\0') {
        const char *name = pattern[0] == '$' && pattern[1] ? strchr(names, pattern[1]) : NULL;
        const char *part = name ? values[name - names] : pattern;
        size_t length = name ? strlen(part) : 1 + strcspn(pattern + 1, "$");
        if (size + length >= room)
            support_fail("a template grows past %zu bytes", room);
        memcpy(out + size, part, length);
        size += length;
        pattern += name ? 2 : length;
    }
    out[size] = '\0';
    return size;
}

int support_connect(int port, int flags)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int fd = socket(AF_INET, SOCK_STREAM | flags, 0);
    if (fd < 0)
        support_fail("socket: %s (is `ulimit -Hn` above the number of readers?)", strerror(errno));
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger));
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (connect(fd, (struct sockaddr *)&address, sizeof address) < 0 && errno != EINPROGRESS)
        support_fail("connect to port %d: %s", port, strerror(errno));
    return fd;
}
