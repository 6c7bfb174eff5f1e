/*
 * Message metadata describes to other ranks the call, call site and datatype of a send or receive.
 * There is one immutable record in the arena per call site and datatype. Only its arena_ref is
 * sent, and only when it differs from the previous one for the same peer.
 */
#pragma once

#include "libmini_mpi/check/diagnostic.h"
#include "libmini_mpi/p2p/message.h"

struct op;

struct message_metadata {
    uint64_t call_hash;            /* of the call's name, root and operation */
    struct type_signature element; /* the data is an array of this type signature */
    int basic_index;               /* the index of `element` among the predefined types, or -1 */
    bool is_packed;                /* MPI_PACKED, which matches any type */
    char type_name[128];
    char call[]; /* the call's name, root, operation and call site */
};

enum { NO_ROOT = -1 };

/* Returns the record for the call in progress, creating it on first use. `op` may be null. */
arena_ref metadata_get_for_call(struct datatype *type, int root, const struct op *op);

/* Prints, for example, "4 x MPI_INT". */
void print_message_elements(FILE *text, const struct message_metadata *metadata, int64_t bytes);

/* Whether the type signature of `bytes` sent with `metadata` is a prefix of an array of `type`. */
bool metadata_matches_type(const struct message_metadata *metadata, int64_t bytes,
                           const struct datatype *type);
bool metadata_signatures_match(const struct message_metadata *a, const struct message_metadata *b,
                               int64_t bytes);
