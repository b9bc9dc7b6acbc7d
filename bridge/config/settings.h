/* The configuration, checked and with defaults filled in. It is immutable once it is in a feed
 * set; a reload makes a new one. An unset string is NULL. settings.def describes the fields. */
#pragma once

#include "bridge/util/log.h"
#include "bridge/util/refcount.h"
#include "bridge/util/strings.h"

enum {
    FEED_NAME_MAX = 64
};

/* A feed with neither `exchange` nor `queue` reads the exchange of this prefix and its name. */
#define OWN_EXCHANGE_PREFIX "harecast."

/* A password that may change while the settings do not. daemon/config/ implements this. */
struct password_file {
    struct refcount refcount;

    /* The password as it is now; the caller frees it. It may block. Thread: any. */
    char *(*read)(struct password_file *file);
};

struct broker_settings {
    char *name;
    struct strings urls;
    char *password;                      /* from password or password_file */
    struct password_file *password_file; /* if set, it takes the place of `password` */
    char *ca_file, *cert_file, *key_file;
    int64_t heartbeat_ms;
};

struct allow_rule {
    char *claim, *value;
    struct strings subscribe, publish;
};

enum feed_mode {
    FEED_STREAM,
    FEED_QUEUE,
    FEED_WORK,
};

extern const char *const feed_mode_labels[FEED_WORK + 1];

struct feed_settings {
    char *name;
    enum feed_mode mode;
    char *broker_name; /* as written; may be NULL */
    const struct broker_settings *broker;
    struct strings exchanges; /* sorted */
    char *queue;
    struct strings bind, key_headers, headers, properties;
    struct strings key, previous_key, fields, delete_when;
    char *data;
    struct shape *shape; /* those four and key_headers, parsed; NULL if none is set */
    bool last_value;
    size_t max_message; /* a copy of the top-level setting */
    size_t history_size, last_value_size;
    int64_t history_time_ms, ack_timeout_ms;
    bool is_public, compress;
    bool is_revocations;    /* the auth section names it */
    char *publish_exchange; /* NULL when there is nowhere to publish */
    struct allow_rule *rules;
    size_t rule_count;
};

struct destination_settings {
    char *prefix;
    char *topic; /* FEED, or FEED/WORDS */
};

struct auth_settings {
    struct slice secret; /* from secret or secret_file */
    char *jwks;          /* a file name or URL */
    char *jwks_text;     /* the file's contents; NULL for a URL */
    char *issuer, *audience, *cookie, *check_url;
    char *revocations; /* a feed's name */
};

struct tls_settings {
    char *cert_pem, *key_pem; /* the files' contents */
};

/* The files whose new contents are taken up without a reload. */
enum rotating_file {
    FILE_ADMIN_TOKEN,
    FILE_SECRET,
    FILE_JWKS,
    FILE_CERT,
    FILE_KEY,
    ROTATING_FILE_COUNT
};

struct settings {
    struct refcount refcount;
    struct strings listen;
    char *admin_listen, *admin_token;
    struct strings admin_hosts;
    unsigned workers; /* never 0 */
    struct strings allow_origins, trusted_proxies;
    bool allow_loopback_origins; /* for --feed */
    char *path_prefix;           /* "/push", with no final slash */
    int64_t heartbeat_ms, idle_timeout_ms, drain_time_ms;
    enum log_format log_format;
    enum log_level log_level;
    size_t max_message, max_publish, max_client_memory;
    unsigned max_connections, publish_rate;
    bool jsonp;
    struct broker_settings *brokers;
    size_t broker_count;
    struct feed_settings *feeds;
    size_t feed_count;
    struct destination_settings *destinations;
    size_t destination_count;
    struct auth_settings auth;
    struct tls_settings tls;
    char *paths[ROTATING_FILE_COUNT]; /* NULL for those that are not named */
};

enum section_id {
    SECTION_TOP,
    SECTION_BROKER,
    SECTION_FEED,
    SECTION_ALLOW,
    SECTION_DESTINATION,
    SECTION_AUTH,
    SECTION_TLS,
    SECTION_COUNT
};

/* The structure in which each section's fields are named. */
#define SETTINGS_OF_TOP struct settings
#define SETTINGS_OF_BROKER struct broker_settings
#define SETTINGS_OF_FEED struct feed_settings
#define SETTINGS_OF_ALLOW struct allow_rule
#define SETTINGS_OF_DESTINATION struct destination_settings
#define SETTINGS_OF_AUTH struct settings
#define SETTINGS_OF_TLS struct settings

/* What a reload does when a setting has changed. */
enum on_reload {
    RELOAD_APPLIES,        /* the new value is read from the new settings */
    RELOAD_REPLACES,       /* the broker's connections, the feed, or all feeds start afresh */
    RELOAD_NEEDS_RESTART,  /* the old value stays in use; for fields of struct settings */
    RELOAD_APPLIES_IF_SET, /* applies, but adding or removing it is refused; for a text in struct
                              settings */
};

/* Zeroed, with one reference; the last release frees all that it points to. */
struct settings *settings_new(void);

/* What that file held; absent if it is not named. */
struct slice settings_file(const struct settings *settings, enum rotating_file file);

/* The same settings with new contents for those files that are present in `contents`. The caller
 * has the first reference. */
struct settings *settings_with_files(struct settings *settings,
                                     const struct slice contents[ROTATING_FILE_COUNT]);

/* The section of an APPLIES_IF_SET setting that only one of the two has, or else SECTION_COUNT. */
enum section_id settings_find_added_or_removed(const struct settings *a, const struct settings *b);

/* Logs a warning for each changed setting that only a restart can apply. */
void settings_warn_if_restart_needed(const struct settings *first, const struct settings *next);

/* Whether a connection made for one serves the other. */
bool settings_same_broker(const struct broker_settings *a, const struct broker_settings *b);

/* False if a top-level setting differs that replaces every feed. */
bool settings_can_keep_feeds(const struct settings *a, const struct settings *b);

/* Whether both take the same messages from the same broker, and keep and encode them alike. */
bool settings_same_source(const struct feed_settings *a, const struct feed_settings *b);

/* Whether we bind the feed's queue to this exchange. */
bool settings_reads_exchange(const struct feed_settings *feed, struct slice exchange);

/* Whether the feed's `bind` lets this routing key in. */
bool settings_binds(const struct feed_settings *feed, struct slice routing_key);
