/*
 * A treap: a search tree by address that is also a max-heap by a hash of the address, which
 * balances it for any order of insertion. The nodes fill indices 1 to `count` of one array, so the
 * array can shrink. Index 0 is the null link.
 */
#include "libmini_mpi/rma/attachments.h"

#include <string.h>

#include "shm/base/hash.h"

enum { MIN_NODE_CAPACITY = 32 };

struct attachment_node {
    struct attachment attachment;
    uint32_t children[2]; /* [0]: lower addresses, [1]: higher addresses */
};

static struct attachment_node *get_tree_nodes(const struct attachment_tree *tree)
{
    return tree->nodes ? arena_get_address(tree->nodes) : nullptr;
}

/* Hashes the address in three rounds: one multiplication leaves evenly spaced ones correlated. */
static uint64_t get_node_priority(const struct attachment_node *node)
{
    uint64_t hash = node->attachment.address;
    for (int round = 0; round < 3; round++)
        hash = hash_word(hash ^ hash >> 32);
    return hash;
}

static uint32_t *get_link_towards(struct attachment_node *node, intptr_t address)
{
    return &node->children[address > node->attachment.address];
}

/* Returns the link to the node that starts at `address`, or a null link if there is none. */
static uint32_t *find_node_link(struct attachment_tree *tree, intptr_t address)
{
    struct attachment_node *nodes = get_tree_nodes(tree);
    uint32_t *link = &tree->root;
    while (*link && nodes[*link].attachment.address != address)
        link = get_link_towards(&nodes[*link], address);
    return link;
}

void attachments_destroy(struct attachment_tree *tree, struct pool *pool)
{
    if (tree->nodes)
        pool_free(pool, tree->nodes, tree->capacity * sizeof(struct attachment_node));
}

static void set_tree_capacity(struct attachment_tree *tree, struct pool *pool, uint32_t capacity)
{
    arena_ref nodes = pool_allocate(pool, capacity * sizeof(struct attachment_node));
    assert(tree->count < capacity);
    if (tree->nodes)
        memcpy(arena_get_address(nodes), get_tree_nodes(tree),
               (tree->count + 1) * sizeof *get_tree_nodes(tree));
    attachments_destroy(tree, pool);
    tree->nodes = nodes;
    tree->capacity = capacity;
}

struct attachment attachments_find(const struct attachment_tree *tree, intptr_t address)
{
    const struct attachment_node *nodes = get_tree_nodes(tree);
    uint32_t found = 0;
    for (uint32_t index = tree->root; index;) {
        bool is_candidate = nodes[index].attachment.address <= address;
        found = is_candidate ? index : found;
        index = nodes[index].children[is_candidate];
    }
    return found ? nodes[found].attachment : (struct attachment){};
}

void attachments_insert(struct attachment_tree *tree, struct pool *pool,
                        struct attachment attachment)
{
    if (tree->count + 1 >= tree->capacity)
        set_tree_capacity(tree, pool, max(2 * (int64_t)tree->capacity, MIN_NODE_CAPACITY));
    struct attachment_node *nodes = get_tree_nodes(tree), *node = &nodes[++tree->count];
    node->attachment = attachment;
    uint64_t priority = get_node_priority(node);
    uint32_t *link = &tree->root;
    while (*link && get_node_priority(&nodes[*link]) > priority)
        link = get_link_towards(&nodes[*link], attachment.address);

    /* Split the subtree at `link` into the two children of the new node. */
    uint32_t *tails[2] = {&node->children[0], &node->children[1]};
    for (uint32_t index = *link; index;) {
        int side = nodes[index].attachment.address > attachment.address;
        *tails[side] = index;
        tails[side] = &nodes[index].children[!side];
        index = *tails[side];
    }
    *tails[0] = *tails[1] = 0;
    *link = tree->count;
}

/* Replaces the node at `link` with the merge of its two subtrees. */
static void unlink_node(struct attachment_node *nodes, uint32_t *link)
{
    uint32_t roots[2] = {nodes[*link].children[0], nodes[*link].children[1]};
    while (roots[0] && roots[1]) {
        int side = get_node_priority(&nodes[roots[1]]) > get_node_priority(&nodes[roots[0]]);
        *link = roots[side];
        link = &nodes[roots[side]].children[!side];
        roots[side] = *link;
    }
    *link = roots[0] ? roots[0] : roots[1];
}

bool attachments_remove(struct attachment_tree *tree, struct pool *pool, intptr_t address)
{
    struct attachment_node *nodes = get_tree_nodes(tree);
    uint32_t *link = find_node_link(tree, address), index = *link;
    if (!index)
        return false;
    unlink_node(nodes, link);
    if (index != tree->count) {
        *find_node_link(tree, nodes[tree->count].attachment.address) = index;
        nodes[index] = nodes[tree->count];
    }
    if (--tree->count < tree->capacity / 4 && tree->capacity > MIN_NODE_CAPACITY)
        set_tree_capacity(tree, pool, tree->capacity / 2);
    return true;
}
