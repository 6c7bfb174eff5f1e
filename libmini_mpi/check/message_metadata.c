#include "libmini_mpi/check/message_metadata.h"

#include <inttypes.h>
#include <stdlib.h>

#include "colls/mismatch/call_signature.h"
#include "libmini_mpi/datatype/predefined.h"
#include "libmini_mpi/op/op.h"
#include "libmini_mpi/p2p/p2p_request.h"
#include "shm/base/hash.h"

enum { LOG2_METADATA_BUCKETS = 12, KEY_NO_OP = -1, KEY_USER_OP = -2 };

struct metadata_key {
    struct call_site origin;
    uint64_t type;
    int root, op;
};

struct metadata_entry {
    struct metadata_key key;
    arena_ref metadata;
    struct metadata_entry *next;
};

static struct metadata_entry *metadata_buckets[1 << LOG2_METADATA_BUCKETS];

static struct type_signature get_unit_signature(const struct datatype *unit)
{
    return datatype_get_signature(unit, unit->size);
}

/* Not memcmp, whose wide loads would stall on store forwarding from the key's narrow stores. */
static bool are_metadata_keys_equal(const struct metadata_key *a, const struct metadata_key *b)
{
    return a->origin.caller == b->origin.caller && a->origin.name == b->origin.name &&
           a->type == b->type && a->root == b->root && a->op == b->op;
}

static uint64_t compute_call_hash(const struct metadata_key *key)
{
    uint64_t hash = hash_append(key->root, key->op);
    /* Ignore the suffix "_c": a call's large-count form matches its int form. */
    for (const char *name = key->origin.name; *name && strcmp(name, "_c") != 0; name++)
        hash = hash_append(hash, *name);
    return hash;
}

static COLD arena_ref create_metadata(const struct metadata_key *key, const struct datatype *unit)
{
    char *call;
    FILE *text = open_text_stream(&call);
    fputs(key->origin.name, text);
    if (key->root != NO_ROOT)
        fprintf(text, " with root %d", key->root);
    if (key->op != KEY_NO_OP)
        fprintf(text, " (%s)",
                key->op == KEY_USER_OP ? "a user-defined operation" : op_names[key->op]);
    write_location_marker(text, key->origin.caller);
    fclose(text);

    arena_ref ref = pool_allocate(&main_endpoint.transport.pool,
                                  sizeof(struct message_metadata) + strlen(call) + 1);
    struct message_metadata *metadata = arena_get_address(ref);
    metadata->call_hash = compute_call_hash(key);
    metadata->element = get_unit_signature(unit);
    metadata->basic_index = unit->object.predefined ? (int)unit->index : -1;
    metadata->is_packed = unit == DATATYPE(PACKED);
    datatype_describe(unit, 1, metadata->type_name, sizeof metadata->type_name);
    memcpy(metadata->call, call, strlen(call) + 1);
    free(call);
    return ref;
}

arena_ref metadata_get_for_call(struct datatype *type, int root, const struct op *op)
{
    const struct datatype *unit = type->basic ? type->basic : type;
    struct metadata_key key = {get_call_site(),
                               type->basic ? (uintptr_t)unit : get_unit_signature(unit).hash, root,
                               !op                     ? KEY_NO_OP
                               : op->object.predefined ? (int)op->index
                                                       : KEY_USER_OP};
    uint64_t hash = hash_word(hash_append((uintptr_t)key.origin.caller + key.type, root));
    struct metadata_entry **link = &metadata_buckets[hash >> (64 - LOG2_METADATA_BUCKETS)];
    while (*link && !are_metadata_keys_equal(&(*link)->key, &key))
        link = &(*link)->next;
    if (!*link) {
        *link = allocate(1, sizeof **link);
        **link = (struct metadata_entry){.key = key, .metadata = create_metadata(&key, unit)};
    }
    return (*link)->metadata;
}

void print_message_elements(FILE *text, const struct message_metadata *metadata, int64_t bytes)
{
    if (bytes == 0)
        fputs("0 bytes", text);
    else
        fprintf(text, "%" PRId64 " x %s", bytes / metadata->element.bytes, metadata->type_name);
}

static uint64_t compute_signature_hash(const struct message_metadata *metadata, int64_t bytes)
{
    return signature_repeat(metadata->element, bytes / metadata->element.bytes).hash;
}

bool metadata_matches_type(const struct message_metadata *metadata, int64_t bytes,
                           const struct datatype *type)
{
    const struct datatype *unit = type->basic ? type->basic : type;
    if (unit->object.predefined && metadata->basic_index == (int)unit->index)
        return true;
    return bytes == 0 || metadata->is_packed || unit == DATATYPE(PACKED) ||
           metadata->element.hash == get_unit_signature(unit).hash ||
           compute_signature_hash(metadata, bytes) == datatype_get_signature(type, bytes).hash;
}

bool metadata_signatures_match(const struct message_metadata *a, const struct message_metadata *b,
                               int64_t bytes)
{
    return bytes == 0 || a->is_packed || b->is_packed || a->element.hash == b->element.hash ||
           compute_signature_hash(a, bytes) == compute_signature_hash(b, bytes);
}
