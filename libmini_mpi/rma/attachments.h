/*
 * The regions that a rank has attached to a dynamic window: a search tree by address, in the arena
 * so that every origin can search it. Each operation takes expected logarithmic time. Only the
 * owner modifies the tree, and the caller excludes readers meanwhile.
 */
#pragma once

#include "shm/memory/pool.h"

struct attachment {
    intptr_t address;
    int64_t size;
    arena_ref memory; /* 0 for private memory */
};

/* A zeroed struct is an empty tree. */
struct attachment_tree {
    arena_ref nodes;
    uint32_t root, count, capacity;
};

/* The attachment with the highest start at or below `address`. Its size is 0 if there is none. */
struct attachment attachments_find(const struct attachment_tree *tree, intptr_t address);

void attachments_insert(struct attachment_tree *tree, struct pool *pool,
                        struct attachment attachment);

/* Returns false if no attachment starts at `address`. */
bool attachments_remove(struct attachment_tree *tree, struct pool *pool, intptr_t address);

void attachments_destroy(struct attachment_tree *tree, struct pool *pool);
