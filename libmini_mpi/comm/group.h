/* A group is an ordered set of endpoints. It belongs to one endpoint, whose rank it stores. */
#pragma once

#include "libmini_mpi/progress/communicator.h"

struct group {
    struct object object;
    int size;
    int rank;                  /* of `endpoint`, or MPI_UNDEFINED */
    struct endpoint *endpoint; /* null in group_empty */
    struct session *session;   /* null in the world model */
    int *ranks, id_limit;      /* ranks[id] for id < id_limit; built by group_find_rank */
    int ids[];                 /* endpoint ids, indexed by rank */
};

extern struct group group_empty;

/*
 * Each returns a new reference. For an intercommunicator, the peers are the remote group; otherwise
 * they are the local group.
 */
struct group *group_create_local(const struct comm *comm);
struct group *group_create_peers(const struct comm *comm);
struct group *group_create_world_range(int first, int count, struct session *session);

/* The rank of the endpoint `id`, or MPI_UNDEFINED. Constant time after the first call. */
int group_find_rank(struct group *group, int id);

/* ranks[i] becomes the rank in `supergroup` of rank i of `group`; MPI_ERR_GROUP if it has none. */
int group_translate_all(const struct group *group, struct group *supergroup, int *ranks);

/* MPI_ERR_GROUP unless `group`, the argument called `name`, is empty or belongs to `endpoint`. */
int group_check_endpoint(const struct group *group, const char *name,
                         const struct endpoint *endpoint);

/* Returns MPI_IDENT, MPI_SIMILAR or MPI_UNEQUAL. */
int group_compare(const struct group *first, struct group *second);
