/*
 * A set of possibly overlapping address ranges with logarithmic search: a treap keyed by `low`.
 * Most searches are far from every range, so insertion into the treap is deferred until a search
 * overlaps the bounds of the `deferred` list.
 */
#pragma once

#include "shm/base/base.h"
#include "shm/base/list.h"

struct interval {
    intptr_t low, high;
    struct list link;  /* link.next is null once the interval is in the treap */
    intptr_t max_high; /* the maximum `high` in this subtree */
    struct interval *left, *right;
};

struct interval_set {
    struct interval *treap;
    struct list deferred;
    intptr_t low, high; /* the bounds of all intervals in `deferred` */
};

#define EMPTY_INTERVAL_SET(set)                                                                    \
    {                                                                                              \
        .deferred = { &(set).deferred, &(set).deferred }                                           \
    }

void intervals_add(struct interval_set *set, struct interval *interval);
void intervals_remove(struct interval_set *set, struct interval *interval);

/* intervals_find returns the first interval that overlaps `range` and satisfies this, or null. */
typedef bool interval_predicate(struct interval *found, struct interval *range);
struct interval *intervals_find(struct interval_set *set, struct interval *range,
                                interval_predicate *predicate);
