#include "http/bayeux/census.h"

#include "bridge/hash.h"

struct row {
    UT_hash_handle hh;
    unsigned sessions;                /* of an address */
    const struct bayeux_line *holder; /* of a browser */
    char key[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct row *addresses, *browsers;
static unsigned total;

static struct row *find(struct row *table, const char *key)
{
    struct row *row;
    HASH_FIND(hh, table, key, strlen(key), row);
    return row;
}

static struct row *find_or_add(struct row **table, const char *key)
{
    struct row *row = find(*table, key);
    if (row == NULL) {
        size_t len = strlen(key);
        row = memory_zeroed(sizeof *row + len + 1);
        memcpy(row->key, key, len + 1);
        HASH_ADD_KEYPTR(hh, *table, row->key, len, row);
    }
    return row;
}

static void drop(struct row **table, struct row *row)
{
    HASH_DELETE(hh, *table, row);
    free(row);
}

bool bayeux_census_admit(const char *address, unsigned total_max, struct refusal *why)
{
    pthread_mutex_lock(&lock);
    struct row *row = total < total_max ? find_or_add(&addresses, address) : NULL;
    bool admitted = row != NULL && row->sessions < BAYEUX_ADDRESS_SESSIONS_MAX;
    if (admitted) {
        row->sessions++;
        total++;
    }
    pthread_mutex_unlock(&lock);
    if (row == NULL)
        return refuse(why, REFUSAL_UNAVAILABLE,
                      "the node has as many Bayeux sessions as max_connections allows (%u)",
                      total_max);
    return admitted || refuse(why, REFUSAL_TOO_MANY,
                              "this address has %d Bayeux sessions already; if it is a proxy, list "
                              "it in trusted_proxies",
                              BAYEUX_ADDRESS_SESSIONS_MAX);
}

void bayeux_census_leave(const char *address)
{
    pthread_mutex_lock(&lock);
    struct row *row = find(addresses, address);
    total--;
    if (row != NULL && --row->sessions == 0)
        drop(&addresses, row);
    pthread_mutex_unlock(&lock);
}

bool bayeux_census_hold(const struct bayeux_line *line)
{
    if (line->browser[0] == '\0')
        return true;
    pthread_mutex_lock(&lock);
    struct row *row = find_or_add(&browsers, line->browser);
    bool is_free = row->holder == NULL || row->holder->is_gone;
    if (is_free)
        row->holder = line;
    pthread_mutex_unlock(&lock);
    return is_free;
}

void bayeux_census_let_go(const struct bayeux_line *line)
{
    if (line->browser[0] == '\0')
        return;
    pthread_mutex_lock(&lock);
    struct row *row = find(browsers, line->browser);
    if (row != NULL && row->holder == line)
        drop(&browsers, row);
    pthread_mutex_unlock(&lock);
}
