#include "bridge/config/settings.h"

#include <assert.h>

#include "bridge/config/shape.h"
#include "bridge/match/pattern.h"
#include "bridge/util/list.h"
#include "bridge/util/log.h"
#include "bridge/util/memory.h"

const char *const feed_mode_labels[] = {
    [FEED_STREAM] = "stream", [FEED_QUEUE] = "queue", [FEED_WORK] = "work"};

enum field_kind {
    FIELD_PLAIN,
    FIELD_TEXT,
    FIELD_BYTES,
    FIELD_STRINGS,
};

#define HAS_TYPE(value, type) __builtin_types_compatible_p(__typeof__(value), type)
#define KIND_OF(value)                                                                             \
    (HAS_TYPE(value, char *)           ? FIELD_TEXT                                                \
     : HAS_TYPE(value, struct slice)   ? FIELD_BYTES                                               \
     : HAS_TYPE(value, struct strings) ? FIELD_STRINGS                                             \
                                       : FIELD_PLAIN)
#define LAYOUT_OF(type, field)                                                                     \
    offsetof(type, field), sizeof(((type *)0)->field), KIND_OF(((type *)0)->field)

static const struct setting_field {
    const char *name;
    enum section_id section;
    enum on_reload on_reload;
    size_t offset, size;
    enum field_kind kind;
} fields[] = {
#define SETTING(section, name, type, field, on_reload, ...)                                        \
    {#name, SECTION_##section, RELOAD_##on_reload, LAYOUT_OF(SETTINGS_OF_##section, field)},
#include "bridge/config/settings.def"
};

/* A setting can replace its broker, its feed, or from the top level every feed. Only a field of
 * struct settings can wait for a restart. */
#define CAN_DO(section, on_reload)                                                                 \
    ((on_reload) == RELOAD_APPLIES || (section) == SECTION_TOP ||                                  \
     ((section) != SECTION_ALLOW && (section) != SECTION_DESTINATION &&                            \
      ((on_reload) == RELOAD_REPLACES) ==                                                          \
          ((section) == SECTION_BROKER || (section) == SECTION_FEED)))
#undef SETTING
#define SETTING(section, name, type, field, on_reload, ...)                                        \
    _Static_assert(CAN_DO(SECTION_##section, RELOAD_##on_reload), "no such reload for " #name);
#include "bridge/config/settings.def"

/* A secret and its file are two settings with one field, so a field is cleared once it is freed. */
static void free_section(enum section_id section, void *base)
{
    for (const struct setting_field *field = fields; field < fields + COUNT_OF(fields); field++) {
        if (field->section != section)
            continue;
        void *value = (char *)base + field->offset;
        if (field->kind == FIELD_TEXT)
            free(*(char **)value);
        else if (field->kind == FIELD_BYTES)
            free((char *)((struct slice *)value)->data);
        else if (field->kind == FIELD_STRINGS)
            strings_free(value);
        memset(value, 0, field->size);
    }
}

static void settings_destroy(struct refcount *refcount)
{
    struct settings *settings = CONTAINER_OF(refcount, struct settings, refcount);
    for (size_t i = 0; i < settings->broker_count; i++) {
        free_section(SECTION_BROKER, &settings->brokers[i]);
        free(settings->brokers[i].name);
        if (settings->brokers[i].password_file != NULL)
            refcount_release(&settings->brokers[i].password_file->refcount);
    }
    for (size_t i = 0; i < settings->feed_count; i++) {
        struct feed_settings *feed = &settings->feeds[i];
        for (size_t r = 0; r < feed->rule_count; r++)
            free_section(SECTION_ALLOW, &feed->rules[r]);
        shape_free(feed->shape);
        free_section(SECTION_FEED, feed);
        free(feed->rules);
        free(feed->name);
    }
    for (size_t i = 0; i < settings->destination_count; i++) {
        free_section(SECTION_DESTINATION, &settings->destinations[i]);
        free(settings->destinations[i].prefix);
    }
    free_section(SECTION_TOP, settings);
    free_section(SECTION_AUTH, settings);
    free_section(SECTION_TLS, settings);
    free(settings->auth.jwks_text);
    for (size_t i = 0; i < ROTATING_FILE_COUNT; i++)
        free(settings->paths[i]);
    free(settings->brokers);
    free(settings->feeds);
    free(settings->destinations);
    free(settings);
}

struct settings *settings_new(void)
{
    struct settings *settings = memory_zeroed(sizeof *settings);
    refcount_init(&settings->refcount, settings_destroy);
    return settings;
}

struct slice settings_file(const struct settings *settings, enum rotating_file file)
{
    const struct slice contents[] = {
        [FILE_ADMIN_TOKEN] = slice_of(settings->admin_token),
        [FILE_SECRET] = settings->auth.secret,
        [FILE_JWKS] = slice_of(settings->auth.jwks_text),
        [FILE_CERT] = slice_of(settings->tls.cert_pem),
        [FILE_KEY] = slice_of(settings->tls.key_pem),
    };
    return contents[file];
}

/* It owns the files' contents, and borrows all else from the settings that were loaded. */
struct rotated_settings {
    struct settings settings;
    struct settings *loaded;
    char *contents[ROTATING_FILE_COUNT];
};

static void rotated_destroy(struct refcount *refcount)
{
    struct rotated_settings *rotated =
        CONTAINER_OF(refcount, struct rotated_settings, settings.refcount);
    for (size_t i = 0; i < ROTATING_FILE_COUNT; i++)
        free(rotated->contents[i]);
    refcount_release(&rotated->loaded->refcount);
    free(rotated);
}

struct settings *settings_with_files(struct settings *settings,
                                     const struct slice contents[ROTATING_FILE_COUNT])
{
    struct rotated_settings *rotated = memory_zeroed(sizeof *rotated);
    struct settings *next = &rotated->settings;
    rotated->loaded = settings->refcount.destroy == rotated_destroy
                          ? CONTAINER_OF(settings, struct rotated_settings, settings)->loaded
                          : settings;
    refcount_retain(&rotated->loaded->refcount);

    /* Other threads change the reference count, so that is not copied. */
    _Static_assert(offsetof(struct settings, refcount) == 0, "the count comes first");
    size_t head = sizeof next->refcount;
    memcpy((char *)next + head, (const char *)settings + head, sizeof *next - head);
    refcount_init(&next->refcount, rotated_destroy);
    for (enum rotating_file file = 0; file < ROTATING_FILE_COUNT; file++) {
        struct slice bytes = contents[file].data ? contents[file] : settings_file(settings, file);
        rotated->contents[file] = bytes.data ? memory_copy(bytes.data, bytes.len) : NULL;
        if (file == FILE_SECRET)
            next->auth.secret = (struct slice){rotated->contents[file], bytes.len};
    }
    next->admin_token = rotated->contents[FILE_ADMIN_TOKEN];
    next->auth.jwks_text = rotated->contents[FILE_JWKS];
    next->tls.cert_pem = rotated->contents[FILE_CERT];
    next->tls.key_pem = rotated->contents[FILE_KEY];
    return next;
}

static bool same_text(const char *a, const char *b)
{
    return slice_is(slice_of(a), b);
}

static bool same_field(const struct setting_field *field, const void *base_a, const void *base_b)
{
    const void *a = (const char *)base_a + field->offset;
    const void *b = (const char *)base_b + field->offset;
    if (field->kind == FIELD_TEXT)
        return same_text(*(char *const *)a, *(char *const *)b);
    if (field->kind == FIELD_BYTES)
        return slice_equal(*(const struct slice *)a, *(const struct slice *)b);
    return field->kind == FIELD_STRINGS ? strings_equal(a, b) : memcmp(a, b, field->size) == 0;
}

static bool can_keep(enum section_id section, const void *a, const void *b)
{
    for (const struct setting_field *field = fields; field < fields + COUNT_OF(fields); field++)
        if (field->section == section && field->on_reload == RELOAD_REPLACES &&
            !same_field(field, a, b))
            return false;
    return true;
}

static bool is_set(const struct setting_field *field, const struct settings *settings)
{
    assert(field->kind == FIELD_TEXT);
    return *(char *const *)(const void *)((const char *)settings + field->offset) != NULL;
}

enum section_id settings_find_added_or_removed(const struct settings *a, const struct settings *b)
{
    for (const struct setting_field *field = fields; field < fields + COUNT_OF(fields); field++)
        if (field->on_reload == RELOAD_APPLIES_IF_SET && is_set(field, a) != is_set(field, b))
            return field->section;
    return SECTION_COUNT;
}

void settings_warn_if_restart_needed(const struct settings *first, const struct settings *next)
{
    for (const struct setting_field *field = fields; field < fields + COUNT_OF(fields); field++)
        if (field->on_reload == RELOAD_NEEDS_RESTART && !same_field(field, first, next))
            log_line(LOG_LEVEL_WARNING, "the new value of %s takes a restart", field->name);
}

bool settings_same_broker(const struct broker_settings *a, const struct broker_settings *b)
{
    return same_text(a->name, b->name) && can_keep(SECTION_BROKER, a, b);
}

bool settings_can_keep_feeds(const struct settings *a, const struct settings *b)
{
    return can_keep(SECTION_TOP, a, b);
}

bool settings_same_source(const struct feed_settings *a, const struct feed_settings *b)
{
    return same_text(a->name, b->name) && a->is_revocations == b->is_revocations &&
           settings_same_broker(a->broker, b->broker) && can_keep(SECTION_FEED, a, b);
}

bool settings_reads_exchange(const struct feed_settings *feed, struct slice exchange)
{
    if (feed->exchanges.count > 0 || feed->queue != NULL)
        return strings_contain(&feed->exchanges, exchange);
    return slice_take_prefix(&exchange, SLICE(OWN_EXCHANGE_PREFIX)) &&
           slice_is(exchange, feed->name);
}

bool settings_binds(const struct feed_settings *feed, struct slice routing_key)
{
    for (size_t i = 0; i < feed->bind.count; i++) {
        const char *pattern = feed->bind.items[i];
        if (strcmp(pattern, "#") == 0 || pattern_matches(slice_of(pattern), routing_key))
            return true;
    }
    return feed->bind.count == 0;
}
