/* The floor for any server: a bare loop of send. `bare PORT` takes its first connection for the
 * publisher, answers every later one as an event stream, and sends each line of the publisher's
 * to all of them, one call each. */
#include <err.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_READERS = 20000,
    LONGEST_LINE = 1 << 20
};

static int readers[MOST_READERS];
static size_t reader_count;

static int listen_on(int port)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) < 0 || listen(fd, 4096) < 0)
        err(1, "port %d", port);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return fd;
}

static void admit(int listener)
{
    static const char head[] = "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n";
    char request[1024];
    int fd = accept(listener, NULL, NULL);
    if (fd < 0 || reader_count == MOST_READERS || recv(fd, request, sizeof request, 0) <= 0)
        err(1, "a reader");
    send(fd, head, sizeof head - 1, MSG_NOSIGNAL);
    readers[reader_count++] = fd;
}

/* Sends the whole lines, and returns the size of the rest, which it moves to the front. */
static size_t send_lines(char *input, size_t size)
{
    char *line = input;
    for (char *end; (end = memchr(line, '\n', input + size - line)) != NULL; line = end + 1)
        for (size_t i = 0; i < reader_count; i++)
            send(readers[i], line, end + 1 - line, MSG_NOSIGNAL);
    size -= line - input;
    memmove(input, line, size);
    return size;
}

int main(int argc, char **argv)
{
    static char input[LONGEST_LINE];
    if (argc != 2)
        errx(2, "usage: bare PORT");
    int listener = listen_on((int)strtol(argv[1], NULL, 10));
    fputs("listening\n", stderr);
    struct pollfd watched[] = {{listener, POLLIN, 0}, {accept(listener, NULL, NULL), POLLIN, 0}};
    for (size_t size = 0; poll(watched, 2, -1) > 0;) {
        if (watched[0].revents)
            admit(listener);
        if (!watched[1].revents)
            continue;
        ssize_t more = recv(watched[1].fd, input + size, sizeof input - size, 0);
        if (more <= 0)
            break;
        size = send_lines(input, size + more);
    }
    return 0;
}
