/* A call signature is a nonzero word of the arguments, except sizes, that all ranks must match. */
#pragma once

#include "colls/collective.h"

enum { SIGNATURE_TEXT_BYTES = 128 };

/* Sent instead of a signature by a rank that has detected a mismatch, to propagate the error. */
constexpr uint32_t SIGNATURE_MISMATCH = UINT32_MAX;

/* The bit offset of each field. */
enum {
    KIND_SHIFT = 0,
    IRREGULAR_SHIFT = 4,
    ORIGIN_SHIFT = 5,
    OPERATION_SHIFT = 7,
    ELEMENT_SHIFT = 11,
    ROOT_SHIFT = 17,
    SIGNATURE_BITS = 32,
};

static ALWAYS_INLINE uint32_t make_call_signature(const struct collective *call)
{
    /* A user-defined operation's elements are whole datatypes, which may differ between ranks. */
    uint32_t element_bytes = call->reduction.id ? call->reduction.element_bytes : 0;
    assert(call->reduction.id < 1 << (ELEMENT_SHIFT - OPERATION_SHIFT));
    assert(element_bytes < 1 << (ROOT_SHIFT - ELEMENT_SHIFT));
    return (call->kind + 1) << KIND_SHIFT | call->irregular << IRREGULAR_SHIFT |
           call->origin << ORIGIN_SHIFT | call->reduction.id << OPERATION_SHIFT |
           element_bytes << ELEMENT_SHIFT | (uint32_t)call->root << ROOT_SHIFT;
}

static inline uint32_t signature_get_field(uint32_t signature, int start, int end)
{
    return signature >> start & (((uint64_t)1 << (end - start)) - 1);
}

static inline enum collective_kind signature_get_kind(uint32_t signature)
{
    return signature_get_field(signature, KIND_SHIFT, IRREGULAR_SHIFT) - 1;
}

static inline int signature_get_root(uint32_t signature)
{
    int modulus = 1 << (SIGNATURE_BITS - ROOT_SHIFT), root = signature >> ROOT_SHIFT;
    return root - modulus >= ROOT_NEIGHBORHOOD ? root - modulus : root;
}

static inline bool signature_has_root(uint32_t signature)
{
    return collective_has_root(signature_get_kind(signature));
}

/*
 * Writes text such as "MPI_Ireduce with root 2 (MPI_SUM on 4-byte elements)". The signature may
 * be a peer's, so the name of its operation comes from `op_names`, by reduction_op.id - 1.
 */
void format_call_signature(uint32_t signature, const char *const *op_names,
                           char text[SIGNATURE_TEXT_BYTES]);
