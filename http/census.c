#include "http/census.h"

#include <pthread.h>

#include "bridge/hash.h"

struct row {
    UT_hash_handle hh;
    unsigned sessions;
    char address[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct row *rows;

bool census_admit(const char *address, struct refusal *why)
{
    size_t len = strlen(address);
    struct row *row;
    pthread_mutex_lock(&lock);
    HASH_FIND(hh, rows, address, len, row);
    if (row == NULL) {
        row = memory_zeroed(sizeof *row + len + 1);
        memcpy(row->address, address, len + 1);
        HASH_ADD_KEYPTR(hh, rows, row->address, len, row);
    }
    bool admitted = row->sessions < CENSUS_SESSIONS_MAX;
    row->sessions += admitted;
    pthread_mutex_unlock(&lock);
    return admitted || refuse(why, REFUSAL_TOO_MANY,
                              "this address has %d Bayeux and STOMP sessions already; if it is a "
                              "proxy, list it in trusted_proxies",
                              CENSUS_SESSIONS_MAX);
}

void census_leave(const char *address)
{
    struct row *row;
    pthread_mutex_lock(&lock);
    HASH_FIND(hh, rows, address, strlen(address), row);
    if (row != NULL && --row->sessions == 0) {
        HASH_DELETE(hh, rows, row);
        free(row);
    }
    pthread_mutex_unlock(&lock);
}
