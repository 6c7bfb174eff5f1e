#include "libmini_mpi/check/intervals.h"

#include "shm/base/hash.h"

static uint64_t get_interval_priority(const struct interval *interval)
{
    return hash_word_twice((uintptr_t)interval);
}

static bool is_interval_before(const struct interval *a, const struct interval *b)
{
    return a->low != b->low ? a->low < b->low : (uintptr_t)a < (uintptr_t)b;
}

static struct interval *update_max_high(struct interval *node)
{
    node->max_high = max(node->high, max(node->left ? node->left->max_high : INTPTR_MIN,
                                         node->right ? node->right->max_high : INTPTR_MIN));
    return node;
}

static void split_treap(struct interval *root, const struct interval *pivot,
                        struct interval **before, struct interval **after)
{
    if (!root) {
        *before = *after = nullptr;
    } else if (is_interval_before(root, pivot)) {
        split_treap(root->right, pivot, &root->right, after);
        *before = update_max_high(root);
    } else {
        split_treap(root->left, pivot, before, &root->left);
        *after = update_max_high(root);
    }
}

static struct interval *join_treaps(struct interval *before, struct interval *after)
{
    if (!before || !after)
        return before ? before : after;
    if (get_interval_priority(before) > get_interval_priority(after)) {
        before->right = join_treaps(before->right, after);
        return update_max_high(before);
    }
    after->left = join_treaps(before, after->left);
    return update_max_high(after);
}

static void insert_interval(struct interval **root, struct interval *interval)
{
    while (*root && get_interval_priority(*root) > get_interval_priority(interval)) {
        (*root)->max_high = max((*root)->max_high, interval->high);
        root = is_interval_before(interval, *root) ? &(*root)->left : &(*root)->right;
    }
    split_treap(*root, interval, &interval->left, &interval->right);
    *root = update_max_high(interval);
}

static void remove_interval(struct interval **root, struct interval *interval)
{
    assert(*root);
    if (*root == interval) {
        *root = join_treaps(interval->left, interval->right);
        return;
    }
    remove_interval(is_interval_before(interval, *root) ? &(*root)->left : &(*root)->right,
                    interval);
    update_max_high(*root);
}

static struct interval *search_treap(struct interval *root, struct interval *range,
                                     interval_predicate *predicate)
{
    for (; root && root->max_high > range->low; root = root->right) {
        struct interval *found = search_treap(root->left, range, predicate);
        if (found || root->low >= range->high)
            return found;
        if (root->high > range->low && predicate(root, range))
            return root;
    }
    return nullptr;
}

void intervals_add(struct interval_set *set, struct interval *interval)
{
    assert(interval->low < interval->high);
    bool is_first = list_is_empty(&set->deferred);
    set->low = is_first ? interval->low : min(set->low, interval->low);
    set->high = is_first ? interval->high : max(set->high, interval->high);
    list_append(&set->deferred, &interval->link);
}

void intervals_remove(struct interval_set *set, struct interval *interval)
{
    if (interval->link.next)
        list_remove(&interval->link);
    else
        remove_interval(&set->treap, interval);
}

struct interval *intervals_find(struct interval_set *set, struct interval *range,
                                interval_predicate *predicate)
{
    if (range->low < set->high && range->high > set->low) {
        list_for_each(link, &set->deferred) {
            link->next = nullptr;
            insert_interval(&set->treap, container_of(link, struct interval, link));
        }
        list_init(&set->deferred);
    }
    return set->treap ? search_treap(set->treap, range, predicate) : nullptr;
}
