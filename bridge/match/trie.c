/* A radix trie over words: a node stands for a run of them, wildcards included, so a pattern adds
 * at most two nodes however long it is. A match visits a node once, with all the indexes in the key
 * that lead to it. */
#include "bridge/match/trie.h"

#include <assert.h>

#include "bridge/match/match_bitset.h"
#include "bridge/util/hash.h"

/* A node is found by its parent and first word, which lie side by side here. */
struct edge {
    struct trie_node *parent;
    char words[]; /* at least one */
};

struct trie_node {
    UT_hash_handle hh;
    struct edge *edge;
    struct list items, children, sibling_link;
    uint64_t visited;
    uint32_t literal_children;
    uint16_t words_len;
    bool has_star, has_hash;
};

struct trie {
    struct trie_node root;
    struct trie_node *nodes;
    uint64_t matches;
};

struct walk {
    struct trie *trie;
    void (*found)(struct trie_item *item, void *context);
    void *context;
    struct key_index index;
};

static struct slice words_of(const struct trie_node *node)
{
    return (struct slice){node->edge->words, node->words_len};
}

static struct slice first_word(struct slice words)
{
    struct slice word;
    slice_split(&words, '.', &word);
    return word;
}

static struct trie_node *find_child(const struct trie *trie, const struct trie_node *parent,
                                    struct slice word)
{
    char name[sizeof(struct edge) + KEY_MAX];
    memcpy(name, &parent, sizeof(struct edge));
    memcpy(name + sizeof(struct edge), word.data, word.len);
    struct trie_node *child;
    HASH_FIND(hh, trie->nodes, name, sizeof(struct edge) + word.len, child);
    return child;
}

static void count_child(struct trie_node *parent, struct slice word, bool present)
{
    if (slice_is(word, "*"))
        parent->has_star = present;
    else if (slice_is(word, "#"))
        parent->has_hash = present;
    else if (present)
        parent->literal_children++;
    else
        parent->literal_children--;
}

static void attach(struct trie *trie, struct trie_node *node, struct trie_node *parent,
                   struct slice words)
{
    node->edge = memory_zeroed(sizeof *node->edge + words.len + 1);
    node->edge->parent = parent;
    memcpy(node->edge->words, words.data, words.len);
    node->words_len = (uint16_t)words.len;
    struct slice word = first_word(words);
    HASH_ADD_KEYPTR(hh, trie->nodes, node->edge, sizeof(struct edge) + word.len, node);
    list_append(&parent->children, &node->sibling_link);
    count_child(parent, word, true);
}

/* Returns the edge, for the caller to free. */
static struct edge *detach(struct trie *trie, struct trie_node *node)
{
    HASH_DELETE(hh, trie->nodes, node);
    list_remove(&node->sibling_link);
    count_child(node->edge->parent, first_word(words_of(node)), false);
    return node->edge;
}

static void init_node(struct trie_node *node)
{
    list_init(&node->items);
    list_init(&node->children);
    list_init(&node->sibling_link);
}

static struct trie_node *add_node(struct trie *trie, struct trie_node *parent, struct slice words)
{
    struct trie_node *node = memory_zeroed(sizeof *node);
    init_node(node);
    attach(trie, node, parent, words);
    return node;
}

struct trie *trie_new(void)
{
    struct trie *trie = memory_zeroed(sizeof *trie);
    init_node(&trie->root);
    return trie;
}

void trie_free(struct trie *trie)
{
    assert(trie->nodes == NULL && list_is_empty(&trie->root.items));
    free(trie);
}

/* Takes off `rest` the words that it shares with the node, and returns the node that they lead to:
 * this one, or a new one above it. */
static struct trie_node *follow(struct trie *trie, struct trie_node *node, struct slice *rest)
{
    struct slice own = words_of(node);
    struct slice word;
    while (own.data != NULL && rest->data != NULL &&
           slice_equal(first_word(own), first_word(*rest))) {
        slice_split(&own, '.', &word);
        slice_split(rest, '.', &word);
    }
    if (own.data == NULL)
        return node;
    struct edge *edge = detach(trie, node);
    struct slice common = {edge->words, node->words_len - own.len - 1};
    struct trie_node *fork = add_node(trie, edge->parent, common);
    attach(trie, node, fork, own);
    free(edge);
    return fork;
}

void trie_add(struct trie *trie, struct slice pattern, struct trie_item *item)
{
    struct trie_node *node = &trie->root;
    for (struct slice rest = pattern.len > 0 ? pattern : (struct slice){0}; rest.data != NULL;) {
        struct trie_node *child = find_child(trie, node, first_word(rest));
        node = follow(trie, child != NULL ? child : add_node(trie, node, rest), &rest);
    }
    item->node = node;
    list_init(&item->link);
    list_append(&node->items, &item->link);
}

static void merge_into_only_child(struct trie *trie, struct trie_node *node)
{
    struct trie_node *child = CONTAINER_OF(node->children.next, struct trie_node, sibling_link);
    struct buffer words = {0};
    buffer_add(&words, words_of(node));
    buffer_add_byte(&words, '.');
    buffer_add(&words, words_of(child));
    free(detach(trie, child));
    struct edge *edge = detach(trie, node);
    attach(trie, child, edge->parent, buffer_slice(&words));
    buffer_free(&words);
    free(edge);
    free(node);
}

void trie_remove(struct trie *trie, struct trie_item *item)
{
    struct trie_node *node = item->node;
    list_remove(&item->link);
    item->node = NULL;
    while (node != &trie->root && list_is_empty(&node->items)) {
        if (!list_is_empty(&node->children)) {
            if (node->children.next == node->children.prev)
                merge_into_only_child(trie, node);
            return;
        }
        struct trie_node *parent = node->edge->parent;
        free(detach(trie, node));
        free(node);
        node = parent;
    }
}

static void visit(struct walk *walk, struct trie_node *node, const struct match_bitset *reached);

static void enter(struct walk *walk, struct trie_node *child, struct match_bitset reached)
{
    if (child == NULL || child->visited == walk->trie->matches)
        return;
    child->visited = walk->trie->matches;
    if (match_bitset_advance(&reached, &walk->index, words_of(child)))
        visit(walk, child, &reached);
}

static void visit(struct walk *walk, struct trie_node *node, const struct match_bitset *reached)
{
    const struct key_index *index = &walk->index;
    if (match_bitset_has(reached, index->end))
        LIST_EACH (link, &node->items)
            walk->found(CONTAINER_OF(link, struct trie_item, link), walk->context);

    /* After a `#` every word of the key may come next, and those may outnumber the children. */
    if (node->literal_children <= match_bitset_count(reached)) {
        LIST_EACH (link, &node->children)
            enter(walk, CONTAINER_OF(link, struct trie_node, sibling_link), *reached);
        return;
    }
    if (node->has_star)
        enter(walk, find_child(walk->trie, node, SLICE("*")), *reached);
    if (node->has_hash)
        enter(walk, find_child(walk->trie, node, SLICE("#")), *reached);
    struct match_bitset untried = *reached;
    for (size_t at = match_bitset_take(&untried); at < index->end;
         at = match_bitset_take(&untried)) {
        struct slice rest = {index->key.data + at, index->key.len - at};
        enter(walk, find_child(walk->trie, node, first_word(rest)), *reached);
    }
}

/* ---- Keys that are too long for a bitset ---- */

struct long_walk {
    struct trie *trie;
    void (*found)(struct trie_item *item, void *context);
    void *context;
    struct slice key;
    struct buffer path; /* the words down to the present node, each behind a dot */
};

static void enter_long(struct long_walk *walk, struct trie_node *node);

/* A child can match only if it begins with a wildcard or with one of the key's words. */
static void enter_children_long(struct long_walk *walk, const struct trie_node *node)
{
    if (node->has_star)
        enter_long(walk, find_child(walk->trie, node, SLICE("*")));
    if (node->has_hash)
        enter_long(walk, find_child(walk->trie, node, SLICE("#")));
    struct slice rest = walk->key;
    for (struct slice word; node->literal_children > 0 && slice_split(&rest, '.', &word);)
        if (word.len <= KEY_MAX)
            enter_long(walk, find_child(walk->trie, node, word));
}

static void enter_long(struct long_walk *walk, struct trie_node *node)
{
    if (node == NULL || node->visited == walk->trie->matches)
        return;
    node->visited = walk->trie->matches;
    size_t above = walk->path.len;
    buffer_add_byte(&walk->path, '.');
    buffer_add(&walk->path, words_of(node));
    struct slice pattern = {walk->path.data + 1, walk->path.len - 1};
    if (!list_is_empty(&node->items) && pattern_matches(pattern, walk->key))
        LIST_EACH (link, &node->items)
            walk->found(CONTAINER_OF(link, struct trie_item, link), walk->context);
    enter_children_long(walk, node);
    walk->path.len = above;
}

void trie_match(struct trie *trie, struct slice key,
                void (*found)(struct trie_item *item, void *context), void *context)
{
    trie->matches++;
    if (key.len > KEY_MAX) {
        struct long_walk walk = {.trie = trie, .found = found, .context = context, .key = key};
        enter_children_long(&walk, &trie->root);
        buffer_free(&walk.path);
        return;
    }
    struct walk walk; /* not zeroed: the index is large, and clears what it uses */
    walk.trie = trie;
    walk.found = found;
    walk.context = context;
    match_bitset_index(&walk.index, key);
    visit(&walk, &trie->root, &MATCH_BITSET_START);
}
