#include "bridge/subscription/filter_index.h"

/* The filters that have one pattern, and an equality on one source. */
struct filter_group {
    struct filter_pattern pattern; /* in the trie, with no filter */
    UT_hash_handle hh;
    struct list members[2]; /* those that send no removals, and those that do */
    char name[];            /* the pattern and the source */
};

/* It has no padding, since it is hashed as bytes. */
struct bucket_key {
    uint64_t group, value_hash;
};

/* The members of a group that want one value. */
struct filter_bucket {
    UT_hash_handle hh;
    struct bucket_key key;
    struct list members;
    size_t count;
    uint64_t visited; /* the last match that reached it */
};

/* One filter's place for one of its patterns and one of its values. */
struct filter_member {
    struct list group_link, bucket_link;
    struct filter *filter;
    const struct condition *condition;
    struct filter_group *group;
    struct filter_bucket *bucket;
};

struct filter_index {
    struct trie *trie;
    struct filter_group *groups;
    struct filter_bucket *buckets;
    uint64_t matches;
    ARRAY(struct filter *) candidates; /* of the running match */
};

struct filter_index *filter_index_new(void)
{
    struct filter_index *index = memory_zeroed(sizeof *index);
    index->trie = trie_new();
    return index;
}

void filter_index_free(struct filter_index *index)
{
    trie_free(index->trie);
    free(index->candidates.items);
    free(index);
}

/* ---- Adding and removing ---- */

static void name_group(struct buffer *name, struct slice pattern, const struct condition *condition)
{
    buffer_add_counted(name, pattern);
    buffer_add_byte(name, condition->path != NULL ? 'd' : 'h');
    buffer_add(name, condition->comparison.source);
}

static struct filter_group *find_group(const struct filter_index *index, struct slice pattern,
                                       const struct condition *condition)
{
    struct buffer name = {0};
    struct filter_group *group;
    name_group(&name, pattern, condition);
    HASH_FIND(hh, index->groups, name.data, name.len, group);
    buffer_free(&name);
    return group;
}

static struct filter_group *add_group(struct filter_index *index, struct slice pattern,
                                      const struct condition *condition)
{
    struct buffer name = {0};
    name_group(&name, pattern, condition);
    struct filter_group *group = memory_zeroed(sizeof *group + name.len);
    memcpy(group->name, name.data, name.len);
    HASH_ADD_KEYPTR(hh, index->groups, group->name, name.len, group);
    buffer_free(&name);
    list_init(&group->members[false]);
    list_init(&group->members[true]);
    trie_add(index->trie, pattern, &group->pattern.item);
    return group;
}

static struct filter_bucket *find_bucket(const struct filter_index *index,
                                         const struct filter_group *group, unsigned value_hash)
{
    struct bucket_key key = {(uintptr_t)group, value_hash};
    struct filter_bucket *bucket;
    HASH_FIND(hh, index->buckets, &key, sizeof key, bucket);
    return bucket;
}

static void add_member(struct filter_index *index, struct filter_member *member,
                       struct slice pattern)
{
    struct filter_group *group = find_group(index, pattern, member->condition);
    if (group == NULL)
        group = add_group(index, pattern, member->condition);
    unsigned value_hash = condition_hash_value(member->condition);
    struct filter_bucket *bucket = find_bucket(index, group, value_hash);
    if (bucket == NULL) {
        bucket = memory_zeroed(sizeof *bucket);
        bucket->key = (struct bucket_key){(uintptr_t)group, value_hash};
        list_init(&bucket->members);
        HASH_ADD(hh, index->buckets, key, sizeof bucket->key, bucket);
    }
    member->group = group;
    member->bucket = bucket;
    list_init(&member->group_link);
    list_init(&member->bucket_link);
    list_append(&group->members[member->filter->sends_removals], &member->group_link);
    list_append(&bucket->members, &member->bucket_link);
    bucket->count++;
}

static void remove_member(struct filter_index *index, struct filter_member *member)
{
    struct filter_group *group = member->group;
    list_remove(&member->group_link);
    list_remove(&member->bucket_link);
    if (--member->bucket->count == 0) {
        HASH_DELETE(hh, index->buckets, member->bucket); // NOLINT(clang-analyzer-*): it is in there
        free(member->bucket);
    }
    if (list_is_empty(&group->members[false]) && list_is_empty(&group->members[true])) {
        trie_remove(index->trie, &group->pattern.item);
        HASH_DELETE(hh, index->groups, group); // NOLINT(clang-analyzer-*): it is in there
        free(group);
    }
}

/* How many other filters want one of these values, judged by the filter's first pattern. */
static size_t count_rivals(const struct filter_index *index, const struct filter *filter,
                           const struct condition *values, size_t count)
{
    size_t rivals = 0;
    for (size_t i = 0; i < count; i++) {
        const struct filter_group *group = find_group(index, filter->patterns[0].text, &values[i]);
        const struct filter_bucket *bucket =
            find_bucket(index, group, condition_hash_value(&values[i]));
        rivals += bucket != NULL ? bucket->count : 0;
    }
    return rivals;
}

/* Chooses the alternatives to file the filter under, and returns how many they are, or 0. Of
 * `status=open` and `customer=7`, the one that fewer filters share narrows a match more. Many
 * patterns with many values are not filed, since their product would take more memory than the
 * client is charged for. */
static size_t choose_values(const struct filter_index *index, const struct filter *filter,
                            const struct condition **chosen)
{
    size_t chosen_count = 0;
    size_t fewest = SIZE_MAX;
    for (size_t i = 0, count; i < filter->where_count; i += count) {
        const struct condition *values = &filter->where[i];
        count = condition_count_alternatives(values, filter->where_count - i);
        if (values->comparison.op != COMPARISON_EQUAL ||
            filter->pattern_count * count > 3 * (filter->pattern_count + count))
            continue;
        size_t rivals = count_rivals(index, filter, values, count);
        if (rivals < fewest) {
            fewest = rivals;
            *chosen = values;
            chosen_count = count;
        }
    }
    return chosen_count;
}

void filter_index_add(struct filter_index *index, struct filter *filter)
{
    const struct condition *values = NULL;
    size_t count = choose_values(index, filter, &values);
    if (count == 0) {
        for (size_t i = 0; i < filter->pattern_count; i++)
            trie_add(index->trie, filter->patterns[i].text, &filter->patterns[i].item);
        return;
    }
    filter->member_count = filter->pattern_count * count;
    filter->members = memory_zeroed(filter->member_count * sizeof *filter->members);
    for (size_t i = 0; i < filter->member_count; i++) {
        filter->members[i] =
            (struct filter_member){.filter = filter, .condition = &values[i % count]};
        add_member(index, &filter->members[i], filter->patterns[i / count].text);
    }
}

void filter_index_remove(struct filter_index *index, struct filter *filter)
{
    for (size_t i = 0; filter->member_count == 0 && i < filter->pattern_count; i++)
        trie_remove(index->trie, &filter->patterns[i].item);
    for (size_t i = 0; i < filter->member_count; i++)
        remove_member(index, &filter->members[i]);
    free(filter->members);
}

/* ---- Matching ---- */

struct match {
    struct filter_index *index;
    const struct history *history;
    uint64_t at;
    const struct filter_group *group; /* the one being searched */
};

static void add_candidate(struct filter_index *index, struct filter *filter)
{
    if (filter->visited == index->matches)
        return;
    filter->visited = index->matches;
    ARRAY_ADD(&index->candidates, filter);
}

static void add_all(struct filter_index *index, const struct list *members)
{
    LIST_EACH (link, members)
        add_candidate(index, CONTAINER_OF(link, struct filter_member, group_link)->filter);
}

static void add_bucket(unsigned value_hash, void *context)
{
    const struct match *match = context;
    struct filter_index *index = match->index;
    struct filter_bucket *bucket = find_bucket(index, match->group, value_hash);
    if (bucket == NULL || bucket->visited == index->matches)
        return;
    bucket->visited = index->matches;
    LIST_EACH (link, &bucket->members)
        add_candidate(index, CONTAINER_OF(link, struct filter_member, bucket_link)->filter);
}

/* A deletion passes every filter, and a message that is too large may. Any other message concerns
 * the filters that want its value, and those that wanted the key's value before it, since they may
 * be owed a removal. */
static void search_group(struct match *match, const struct filter_group *group)
{
    const struct entry *entry = history_at(match->history, match->at)->entry;
    if (entry->is_removal || entry->too_large) {
        add_all(match->index, &group->members[false]);
        add_all(match->index, &group->members[true]);
        return;
    }
    bool sends_removals = !list_is_empty(&group->members[true]);
    const struct filter_member *any =
        CONTAINER_OF(group->members[sends_removals].next, struct filter_member, group_link);
    struct data_cache *cache = any->filter->data_cache;
    match->group = group;
    condition_each_hash(any->condition, entry, cache, add_bucket, match);
    if (!sends_removals)
        return;
    struct entry *previous;
    if (!history_find_previous(match->history, match->at, &previous) ||
        (previous != NULL && previous->too_large))
        add_all(match->index, &group->members[true]);
    else if (previous != NULL)
        condition_each_hash(any->condition, previous, cache, add_bucket, match);
}

static void visit_pattern(struct trie_item *item, void *context)
{
    struct match *match = context;
    struct filter_pattern *pattern = CONTAINER_OF(item, struct filter_pattern, item);
    if (pattern->filter != NULL)
        add_candidate(match->index, pattern->filter);
    else
        search_group(match, CONTAINER_OF(pattern, struct filter_group, pattern));
}

void filter_index_match(struct filter_index *index, const struct history *history, uint64_t at,
                        void (*found)(struct filter *filter, void *context), void *context)
{
    index->matches++;
    index->candidates.count = 0;
    trie_match(index->trie, history_at(history, at)->entry->key, visit_pattern,
               &(struct match){.index = index, .history = history, .at = at});
    for (size_t i = 0; i < index->candidates.count; i++)
        if (filter_gives_event(index->candidates.items[i], history, at))
            found(index->candidates.items[i], context);
}
