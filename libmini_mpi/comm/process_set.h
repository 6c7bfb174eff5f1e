/* The process sets that a session can query. */
#pragma once

/* World ranks [first, first + size). */
struct process_set {
    const char *name;
    int first, size;
};

enum { PROCESS_SET_COUNT = 2 };

struct process_set process_set_get(int index);
bool process_set_find(const char *name, struct process_set *set);
