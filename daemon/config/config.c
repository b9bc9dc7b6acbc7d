/* Fills the settings from the parsed tree, and checks the rules that involve several of them. */
#include "daemon/config/config.h"

#include "bridge/config/shape.h"
#include "bridge/match/pattern.h"
#include "bridge/util/memory.h"
#include "daemon/config/check.h"
#include "daemon/config/cpu_limit.h"
#include "daemon/config/file.h"
#include "daemon/config/fill.h"
#include "daemon/config/password_file.h"
#include "daemon/config/shape_check.h"
#include "daemon/config/tree.h"
#include "http/auth/credential_cache.h"
#include "http/server/certificate.h"

/* What an AMQP name has room for in harecast.FEED.MODE.EXCHANGE and a node's suffix. */
enum {
    FEED_AND_EXCHANGE_MAX = 215
};

struct loader {
    struct settings *settings;
    struct fault *fault;
};

/* Sets the fault's line, puts the name before its message, and returns false. */
static bool locate_fault(const struct loader *loader, struct config_line line, const char *name)
{
    struct refusal cause = loader->fault->why;
    return fault_at(loader->fault, line, "%s: %s", name, cause.message);
}

/* Sets a fault at that setting's line, or else at its section's first line, and is false. */
#define reject(loader, section, name, ...)                                                         \
    fault_at((loader)->fault, config_tree_line(section, name), __VA_ARGS__)

static bool read_broker(const struct loader *loader, cfg_t *section, struct broker_settings *broker)
{
    broker->name = memory_copy_text(section == NULL ? "default" : cfg_title(section));
    if (!config_fill(SECTION_BROKER, section, broker, loader->fault))
        return false;
    char *path = config_find_path(section, "password_file");
    if (path != NULL)
        broker->password_file = password_file_new(path, broker->password);
    free(path);
    if (!check_name(broker->name, loader->fault))
        return locate_fault(loader, config_tree_line(section, NULL), "broker");
    if ((broker->cert_file == NULL) != (broker->key_file == NULL))
        return reject(loader, section, NULL, "cert_file and key_file go together; set both");

    bool speaks_tls = false;
    for (size_t i = 0; i < broker->urls.count; i++)
        speaks_tls |= strncmp(broker->urls.items[i], "amqps:", strlen("amqps:")) == 0;
    if (!speaks_tls && (broker->ca_file != NULL || broker->cert_file != NULL))
        return reject(loader, section, "url", "certificates are set, but no url is amqps://");
    return true;
}

static bool read_brokers(const struct loader *loader, cfg_t *top)
{
    struct settings *settings = loader->settings;
    unsigned written = cfg_size(top, "broker");
    settings->broker_count = written > 0 ? written : 1;
    settings->brokers = memory_zeroed(settings->broker_count * sizeof *settings->brokers);
    for (unsigned i = 0; i < settings->broker_count; i++) {
        cfg_t *section = written > 0 ? cfg_getnsec(top, "broker", i) : NULL;
        if (!read_broker(loader, section, &settings->brokers[i]))
            return false;
    }
    return true;
}

static bool names_feed(const struct strings *patterns, const char *feed)
{
    size_t len = strlen(feed);
    for (size_t i = 0; i < patterns->count; i++) {
        if (strncmp(patterns->items[i], feed, len) == 0 && patterns->items[i][len] == '/')
            return true;
    }
    return false;
}

static bool read_rule(const struct loader *loader, cfg_t *section, const struct feed_settings *feed,
                      struct allow_rule *rule)
{
    if (!config_fill(SECTION_ALLOW, section, rule, loader->fault))
        return false;
    if ((rule->claim == NULL) != (rule->value == NULL))
        return reject(loader, section, NULL, "claim and value go together; set both");
    if (rule->subscribe.count == 0 && rule->publish.count == 0 &&
        !config_tree_is_left_out(section, SECTION_ALLOW))
        return reject(loader, section, NULL, "this rule allows nothing; add subscribe or publish");
    if (names_feed(&rule->subscribe, feed->name) || names_feed(&rule->publish, feed->name))
        return reject(loader, section, NULL, "a rule's patterns are keys; leave out \"%s/\"",
                      feed->name);
    if (rule->publish.count > 0 && feed->publish_exchange == NULL)
        return reject(loader, section, "publish",
                      "a feed with queue or several exchanges has no one exchange to publish to; "
                      "set publish_exchange");
    return true;
}

static bool choose_broker(const struct loader *loader, cfg_t *section, struct feed_settings *feed)
{
    const struct settings *settings = loader->settings;
    if (feed->broker_name == NULL) {
        feed->broker = &settings->brokers[0];
        return settings->broker_count == 1 ||
               reject(loader, section, NULL,
                      "there are several brokers; say which with broker = \"%s\"",
                      feed->broker->name);
    }
    for (size_t i = 0; i < settings->broker_count; i++) {
        if (strcmp(settings->brokers[i].name, feed->broker_name) == 0)
            feed->broker = &settings->brokers[i];
    }
    return feed->broker != NULL ||
           reject(loader, section, "broker", "there is no broker \"%s\" { }", feed->broker_name);
}

static bool check_source(const struct loader *loader, cfg_t *section,
                         const struct feed_settings *feed)
{
    if (!config_tree_is_set(section, "mode"))
        return reject(
            loader, section, NULL,
            "feed \"%s\" needs a mode:\n"
            "  mode = \"stream\" stores history in the broker, so nothing is missed across "
            "restarts and nodes;\n"
            "  mode = \"queue\" stores nothing and is fastest; mode = \"work\" gives each "
            "message to one subscriber",
            feed->name);
    if (feed->exchanges.count > 0 && feed->queue != NULL)
        return reject(loader, section, "queue", "a feed has exchange or queue, not both");
    if (feed->exchanges.count > 0 && feed->bind.count == 0)
        return reject(loader, section, "exchange",
                      "exchange needs bind, the keys to take from it; bind = {\"#\"} takes all");
    if (feed->exchanges.count == 0 && feed->bind.count > 0)
        return reject(loader, section, "bind", "bind needs exchange, the one to bind to");
    if (strlen(feed->name) + (feed->exchanges.count == 1 ? strlen(feed->exchanges.items[0]) : 0) >
        FEED_AND_EXCHANGE_MAX)
        return reject(loader, section, "exchange",
                      "the names of the feed and its exchange may have %d bytes together",
                      FEED_AND_EXCHANGE_MAX);
    if (feed->mode == FEED_WORK && feed->last_value)
        return reject(loader, section, "last_value", "a work feed keeps no last values");
    return true;
}

static void derive_defaults(const struct settings *settings, struct feed_settings *feed)
{
    feed->max_message = settings->max_message;
    if (feed->last_value_size == 0)
        feed->last_value_size = feed->history_size;
    strings_sort(&feed->exchanges);
    feed->shape = shape_new(feed);
    if (feed->publish_exchange != NULL || feed->queue != NULL || feed->exchanges.count > 1)
        return;
    struct buffer name = {0};
    if (feed->exchanges.count > 0)
        buffer_add_text(&name, feed->exchanges.items[0]);
    else
        buffer_printf(&name, OWN_EXCHANGE_PREFIX "%s", feed->name);
    feed->publish_exchange = (char *)buffer_text(&name);
}

static bool read_feed(const struct loader *loader, cfg_t *section, struct feed_settings *feed)
{
    feed->name = memory_copy_text(cfg_title(section));
    if (!check_name(feed->name, loader->fault))
        return locate_fault(loader, config_tree_line(section, NULL), "feed");
    if (!config_fill(SECTION_FEED, section, feed, loader->fault) ||
        !check_source(loader, section, feed) || !choose_broker(loader, section, feed))
        return false;
    const char *faulty = shape_check_feed(feed, loader->fault);
    if (faulty != NULL)
        return locate_fault(loader, config_tree_line(section, faulty), faulty);
    derive_defaults(loader->settings, feed);
    if (cfg_size(section, "compress") == 0)
        feed->compress = feed->is_public;

    feed->rule_count = cfg_size(section, "allow");
    feed->rules = memory_zeroed(feed->rule_count * sizeof *feed->rules);
    for (unsigned i = 0; i < feed->rule_count; i++) {
        if (!read_rule(loader, cfg_getnsec(section, "allow", i), feed, &feed->rules[i]))
            return false;
    }
    return true;
}

static bool read_feeds(const struct loader *loader, cfg_t *top)
{
    struct settings *settings = loader->settings;
    settings->feed_count = cfg_size(top, "feed");
    settings->feeds = memory_zeroed(settings->feed_count * sizeof *settings->feeds);
    for (unsigned i = 0; i < settings->feed_count; i++) {
        if (!read_feed(loader, cfg_getnsec(top, "feed", i), &settings->feeds[i]))
            return false;
    }
    return true;
}

static bool read_destination(const struct loader *loader, cfg_t *section,
                             struct destination_settings *destination)
{
    const char *prefix = destination->prefix = memory_copy_text(cfg_title(section));
    if (!config_fill(SECTION_DESTINATION, section, destination, loader->fault))
        return false;
    if (*prefix == '\0' || strchr("/.", prefix[strlen(prefix) - 1]) != NULL ||
        strpbrk(prefix, "*#") != NULL)
        return reject(loader, section, NULL,
                      "a destination's name is a prefix such as \"/app\", with no wildcard and no "
                      "final slash or dot");
    if (destination->topic == NULL)
        return reject(loader, section, NULL, "destination \"%s\" needs topic = \"FEED\"", prefix);

    struct topic topic;
    if (!topic_parse(slice_of(destination->topic), &topic, &loader->fault->why))
        return locate_fault(loader, config_tree_line(section, "topic"), "topic");
    for (size_t i = 0; i < loader->settings->feed_count; i++)
        if (slice_is(topic.feed, loader->settings->feeds[i].name))
            return true;
    return reject(loader, section, "topic", "there is no feed \"%.*s\" { }",
                  SLICE_ARGS(topic.feed));
}

static bool read_destinations(const struct loader *loader, cfg_t *top)
{
    struct settings *settings = loader->settings;
    settings->destination_count = cfg_size(top, "destination");
    settings->destinations =
        memory_zeroed(settings->destination_count * sizeof *settings->destinations);
    for (unsigned i = 0; i < settings->destination_count; i++) {
        if (!read_destination(loader, cfg_getnsec(top, "destination", i),
                              &settings->destinations[i]))
            return false;
    }
    return true;
}

static bool read_key_set(const struct loader *loader, cfg_t *section, struct auth_settings *auth)
{
    if (strstr(auth->jwks, "://") != NULL)
        return check_web_url(auth->jwks, loader->fault);
    struct buffer text = {0};
    char *path = loader->settings->paths[FILE_JWKS] = config_find_path(section, "jwks");
    bool good = file_read_text(path, &text, loader->fault);
    auth->jwks_text = text.data;
    return good;
}

static bool read_revocations(const struct loader *loader, cfg_t *section, const char *name)
{
    const struct settings *settings = loader->settings;
    struct feed_settings *feed = NULL;
    for (size_t i = 0; i < settings->feed_count; i++)
        if (strcmp(settings->feeds[i].name, name) == 0)
            feed = &settings->feeds[i];

    const char *cause = NULL;
    if (feed == NULL)
        cause = "is not defined; add it, with mode = \"stream\" and last_value = true";
    else if (feed->mode != FEED_STREAM || !feed->last_value)
        cause = "needs mode = \"stream\" and last_value = true, so that later nodes get the list";
    else if (feed->queue != NULL)
        cause = "cannot have queue, since entries are kept only in a stream of Harecast's own";
    else if (feed->previous_key.count > 0)
        cause = "cannot have previous_key; lift a revocation with delete_when";
    else if (feed->is_public || feed->rule_count > 0)
        cause = "is closed to all clients; take public and allow out of it";
    if (cause != NULL)
        return reject(loader, section, "revocations", "revocations: the feed \"%s\" %s", name,
                      cause);
    feed->is_revocations = true;
    return true;
}

static bool read_auth(const struct loader *loader, cfg_t *section)
{
    struct auth_settings *auth = &loader->settings->auth;
    if (!config_fill(SECTION_AUTH, section, loader->settings, loader->fault))
        return false;
    loader->settings->paths[FILE_SECRET] = config_find_path(section, "secret_file");
    if (auth->secret.data == NULL && auth->jwks == NULL && auth->check_url == NULL)
        return reject(loader, section, NULL, "auth needs secret_file, secret, jwks or check_url");
    if (auth->revocations != NULL && !read_revocations(loader, section, auth->revocations))
        return false;
    if (auth->jwks != NULL && !read_key_set(loader, section, auth))
        return locate_fault(loader, config_tree_line(section, "jwks"), "jwks");
    return credential_cache_check_settings(auth, &loader->fault->why) ||
           locate_fault(loader, config_tree_line(section, NULL), "auth");
}

static bool read_tls(const struct loader *loader, cfg_t *section)
{
    struct tls_settings *tls = &loader->settings->tls;
    if (!config_fill(SECTION_TLS, section, loader->settings, loader->fault))
        return false;
    loader->settings->paths[FILE_CERT] = config_find_path(section, "cert_file");
    loader->settings->paths[FILE_KEY] = config_find_path(section, "key_file");
    if (tls->cert_pem == NULL || tls->key_pem == NULL)
        return reject(loader, section, NULL, "tls needs cert_file and key_file");
    return certificate_check(tls, &loader->fault->why) ||
           locate_fault(loader, config_tree_line(section, NULL), "tls");
}

static bool read_optional(const struct loader *loader, cfg_t *top, enum section_id id,
                          bool (*read)(const struct loader *loader, cfg_t *section))
{
    const char *name = config_sections[id].name;
    cfg_t *found = NULL;
    for (unsigned i = 0; i < cfg_size(top, name); i++) {
        cfg_t *section = cfg_getnsec(top, name, i);
        if (config_tree_is_left_out(section, id))
            continue;
        if (found != NULL)
            return reject(loader, section, NULL, "there is a second %s section; merge them", name);
        found = section;
    }
    return found == NULL || read(loader, found);
}

struct settings *config_parse(const char *text, const char *path, struct fault *fault)
{
    cfg_t *top = config_tree_parse(text, path, fault);
    if (top == NULL)
        return NULL;
    struct settings *settings = settings_new();
    const struct loader loader = {settings, fault};
    bool good = config_fill(SECTION_TOP, top, settings, fault) && read_brokers(&loader, top) &&
                read_feeds(&loader, top) && read_destinations(&loader, top) &&
                read_optional(&loader, top, SECTION_AUTH, read_auth) &&
                read_optional(&loader, top, SECTION_TLS, read_tls);
    settings->paths[FILE_ADMIN_TOKEN] = config_find_path(top, "admin_token_file");
    cfg_free(top);
    if (!good) {
        refcount_release(&settings->refcount);
        return NULL;
    }
    if (settings->workers == 0)
        settings->workers = cpu_limit_usable_cores();
    return settings;
}

struct settings *config_load(const char *path, struct buffer *error)
{
    struct fault fault = {0};
    struct buffer text = {0};
    struct settings *settings = NULL;
    if (file_read_text(path, &text, &fault))
        settings = config_parse(buffer_text(&text), path, &fault);
    if (fault.line == 0)
        fault_locate(&fault, (struct config_line){path, 1});
    if (settings == NULL)
        buffer_printf(error, "%s:%d: %s", fault.file, fault.line, fault.why.message);
    buffer_free(&text);
    return settings;
}
