#include "bridge/store/examples.h"

#include "bridge/util/list.h"

struct example example_of(const struct entry *entry)
{
    return (struct example){entry_slice(entry, entry->published_head),
                            entry_slice(entry, entry->published_body),
                            entry->json,
                            entry->missing_word,
                            entry->arrived_ms,
                            entry->is_refilled};
}

void examples_init(struct examples *examples)
{
    pthread_mutex_init(&examples->lock, NULL);
}

void examples_free(struct examples *examples)
{
    for (size_t kind = 0; kind < EXAMPLE_KIND_COUNT; kind++)
        buffer_free(&examples->bytes[kind]);
    pthread_mutex_destroy(&examples->lock);
}

static struct example copy_into(struct buffer *room, struct example example)
{
    struct slice *parts[] = {&example.published_head, &example.published_body, &example.json};
    room->len = 0;
    buffer_reserve(room, parts[0]->len + parts[1]->len + parts[2]->len);
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        const char *copy = room->data + room->len;
        buffer_add(room, *parts[i]);
        parts[i]->data = parts[i]->data != NULL ? copy : NULL;
    }
    return example;
}

void examples_keep(struct examples *examples, enum example_kind kind, const struct entry *entry)
{
    pthread_mutex_lock(&examples->lock);
    examples->of[kind] = copy_into(&examples->bytes[kind], example_of(entry));
    pthread_mutex_unlock(&examples->lock);
}

struct example examples_copy(struct examples *examples, enum example_kind kind, struct buffer *room)
{
    pthread_mutex_lock(&examples->lock);
    struct example copy = copy_into(room, examples->of[kind]);
    pthread_mutex_unlock(&examples->lock);
    return copy;
}
