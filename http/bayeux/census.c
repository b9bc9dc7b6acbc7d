#include "http/bayeux/census.h"

#include "bridge/hash.h"
#include "http/census.h"

struct browser {
    UT_hash_handle hh;
    const struct bayeux_line *holder;
    char name[BAYEUX_BROWSER_SIZE];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct browser *browsers;
static atomic_uint total;

bool bayeux_census_admit(const char *address, unsigned total_max, struct refusal *why)
{
    bool admitted =
        total++ < total_max
            ? census_admit(address, why)
            : refuse(why, REFUSAL_UNAVAILABLE,
                     "the node has as many Bayeux sessions as max_connections allows (%u)",
                     total_max);
    total -= !admitted;
    return admitted;
}

void bayeux_census_leave(const char *address)
{
    total--;
    census_leave(address);
}

static struct browser *find(const struct bayeux_line *line)
{
    struct browser *browser;
    HASH_FIND_STR(browsers, line->browser, browser);
    return browser;
}

bool bayeux_census_hold(const struct bayeux_line *line)
{
    if (line->browser[0] == '\0')
        return true;
    pthread_mutex_lock(&lock);
    struct browser *browser = find(line);
    if (browser == NULL) {
        browser = memory_zeroed(sizeof *browser);
        memcpy(browser->name, line->browser, sizeof browser->name);
        HASH_ADD_STR(browsers, name, browser);
    }
    bool is_free = browser->holder == NULL || browser->holder->is_gone;
    if (is_free)
        browser->holder = line;
    pthread_mutex_unlock(&lock);
    return is_free;
}

void bayeux_census_let_go(const struct bayeux_line *line)
{
    if (line->browser[0] == '\0')
        return;
    pthread_mutex_lock(&lock);
    struct browser *browser = find(line);
    if (browser != NULL && browser->holder == line) {
        HASH_DELETE(hh, browsers, browser);
        free(browser);
    }
    pthread_mutex_unlock(&lock);
}
