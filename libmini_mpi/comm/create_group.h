/*
 * Creates a communicator from a group. Only the group's members call, so there is no communicator
 * to run a collective on, and they allgather in point-to-point messages on an internal context.
 */
#pragma once

#include "libmini_mpi/comm/group.h"
#include "libmini_mpi/p2p/message.h"

struct errhandler;
struct info;

/* A blocking send and receive. MPI_ERR_GROUP unless exactly `receive_bytes` arrive. */
int exchange_setup_messages(struct message_address address, const void *send_data,
                            int64_t send_bytes, void *receive_data, int64_t receive_bytes);

/* Maps `stringtag` to the upper half of the tag range, which programs seldom use. */
int hash_stringtag(const char *stringtag, int *tag);

/*
 * MPI_ERR_GROUP if `group`, the argument called `name`, has a member that MPI_COMM_WORLD cannot
 * reach, which is one from MPIX_Comm_create_endpoints.
 */
int check_process_group(const struct group *group, const char *name);

/* Collective over `group`, which must pass check_process_group. Uses MPI_COMM_WORLD. */
int create_comm_from_group(struct group *group, int tag, struct errhandler *errhandler,
                           const struct info *info, struct comm **result);
