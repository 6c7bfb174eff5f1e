/* An intrusive, circular, doubly linked list. */
#pragma once

#include "shm/base/base.h"

struct list {
    struct list *next, *previous;
};

/* The loop body may remove `node`, but no other element. */
#define list_for_each(node, head)                                                                  \
    for (struct list * (node) = (head)->next, *next_node = (node)->next; (node) != (head);         \
         (node) = next_node, next_node = (node)->next)

static inline void list_init(struct list *head)
{
    head->next = head->previous = head;
}

static inline bool list_is_empty(const struct list *head)
{
    return head->next == head;
}

static inline void list_append(struct list *head, struct list *node)
{
    node->previous = head->previous;
    node->next = head;
    head->previous->next = node;
    head->previous = node;
}

static inline void list_remove(struct list *node)
{
    node->previous->next = node->next;
    node->next->previous = node->previous;
}
