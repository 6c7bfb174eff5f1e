/*
 * State that all copies of this library in a process share. The library is static, so the program
 * and each shared object have their own copy, which RTLD_LOCAL, -Bsymbolic or a version script
 * keeps the dynamic linker from merging.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>

/* One copy of the sentinels' common block. Nodes are never freed, so readers take no lock. */
struct sentinel_copy {
    _Atomic uintptr_t address; /* 0 once its shared object is unloaded */
    struct sentinel_copy *next;
};

enum attribute_object_kind {
    ATTRIBUTE_Comm,
    ATTRIBUTE_Type,
    ATTRIBUTE_Win,
    ATTRIBUTE_OBJECT_KIND_COUNT
};

/* Increment when the layout of process_state, or of a struct that it points to, changes. */
#define PROCESS_STATE_VERSION 1

struct process_state {
    struct sentinel_copy *_Atomic sentinel_copies;
    _Atomic int staged_request_count;
    pthread_mutex_t mutex; /* guards the trees; never held during an MPI call */
    void *staged_requests, *boxes, *keyval_states; /* trees of tsearch(3) */
    pthread_mutex_t box_table_mutex; /* guards the creation of box tables and their keyvals */
    _Atomic int box_table_keyvals[ATTRIBUTE_OBJECT_KIND_COUNT];
};

extern struct process_state *mini_mpi_process __attribute__((visibility("hidden")));

/* Sets `mini_mpi_process`. Call from a constructor. */
void mini_mpi_attach_process_state(void);

static inline void lock_process_state(void)
{
    pthread_mutex_lock(&mini_mpi_process->mutex);
}

static inline void unlock_process_state(void)
{
    pthread_mutex_unlock(&mini_mpi_process->mutex);
}

/* Makes dlclose leave this copy loaded, because MPI holds pointers to its functions. */
void mini_mpi_prevent_unload(void);

typedef int tree_comparison(const void *, const void *);

/* Each acquires `mutex`, and returns the element of `tree` that equals `element`. */
void *mini_mpi_insert_in_tree(void **tree, void *element, tree_comparison *compare);
void *mini_mpi_find_in_tree(void *const *tree, const void *element, tree_comparison *compare);
