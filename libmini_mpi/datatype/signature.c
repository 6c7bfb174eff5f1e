/*
 * Type signatures: the sequence of basic types in a datatype, without their displacements. The hash
 * evaluates that sequence as a polynomial modulo PRIME, so signatures can be concatenated and
 * repeated without enumerating them, and do not depend on how the type was constructed.
 */
#include "libmini_mpi/datatype/contents.h"

static const uint64_t PRIME = ((uint64_t)1 << 61) - 1, RADIX = 0x13c6ef372fe94f83;
static const struct type_signature EMPTY_SIGNATURE = {.scale = 1};

static uint64_t multiply_add_modulo(uint64_t a, uint64_t b, uint64_t addend)
{
    unsigned __int128 exact = (unsigned __int128)a * b + addend;
    uint64_t folded = (uint64_t)(exact & PRIME) + (uint64_t)(exact >> 61);
    return folded >= PRIME ? folded - PRIME : folded;
}

static struct type_signature concatenate_signatures(struct type_signature a,
                                                    struct type_signature b)
{
    return (struct type_signature){a.bytes + b.bytes, a.element_count + b.element_count,
                                   multiply_add_modulo(a.hash, b.scale, b.hash),
                                   multiply_add_modulo(a.scale, b.scale, 0)};
}

struct type_signature signature_repeat(struct type_signature element, int64_t count)
{
    if (count <= 1)
        return count ? element : EMPTY_SIGNATURE;
    struct type_signature half = signature_repeat(element, count / 2),
                          even = concatenate_signatures(half, half);
    return count % 2 ? concatenate_signatures(even, element) : even;
}

static struct type_signature compute_blocks_signature(const struct block_list *blocks);

static struct type_signature get_element_signature(const struct datatype *type)
{
    if (datatype_is_scalar(type))
        return (struct type_signature){type->size, 1, type->index + 1, RADIX};
    struct type_contents *contents = type->contents;
    if (contents->signature.scale == 0)
        contents->signature = compute_blocks_signature(&contents->blocks);
    return contents->signature;
}

/* The total number of elements in `blocks`, which must all have blocks->type. */
static int64_t sum_block_lengths(const struct block_list *blocks)
{
    if (blocks->type->size == 0)
        return 0;
    if (!blocks->lengths)
        return blocks->count * blocks->length;
    int64_t total = 0;
    for (int64_t i = 0; i < blocks->count; i++)
        total += blocks->lengths[i];
    return total;
}

static struct type_signature compute_blocks_signature(const struct block_list *blocks)
{
    if (!blocks->types)
        return signature_repeat(get_element_signature(blocks->type), sum_block_lengths(blocks));
    struct type_signature result = EMPTY_SIGNATURE;
    for (int64_t i = 0; i < blocks->count; i++) {
        struct type_block block = block_list_get(blocks, i);
        result = concatenate_signatures(
            result, signature_repeat(get_element_signature(block.type), block.length));
    }
    return result;
}

enum length_unit { UNIT_BYTES, UNIT_ELEMENTS };

static int64_t get_signature_length(struct type_signature signature, enum length_unit unit)
{
    return unit == UNIT_BYTES ? signature.bytes : signature.element_count;
}

/* The signature of the longest prefix of an array of `type` that has at most `limit` units. */
static struct type_signature get_prefix_signature(const struct datatype *type, int64_t limit,
                                                  enum length_unit unit)
{
    struct type_signature element = get_element_signature(type);
    int64_t element_length = get_signature_length(element, unit);
    if (element_length == 0)
        return EMPTY_SIGNATURE;
    struct type_signature result = signature_repeat(element, limit / element_length);
    limit %= element_length;
    if (limit == 0 || datatype_is_scalar(type))
        return result;

    const struct block_list *blocks = &type->contents->blocks;
    for (int64_t i = 0;; i++) {
        struct type_block block = block_list_get(blocks, i);
        struct type_signature next =
            signature_repeat(get_element_signature(block.type), block.length);
        if (!blocks->types || get_signature_length(next, unit) > limit)
            return concatenate_signatures(result, get_prefix_signature(block.type, limit, unit));
        result = concatenate_signatures(result, next);
        limit -= get_signature_length(next, unit);
    }
}

struct type_signature datatype_get_signature(const struct datatype *type, int64_t bytes)
{
    return get_prefix_signature(type, bytes, UNIT_BYTES);
}

int64_t datatype_elements_to_bytes(const struct datatype *type, int64_t element_count)
{
    if (type->size &&
        element_count / max(get_element_signature(type).element_count, 1) >= INT64_MAX / type->size)
        return -1;
    return get_prefix_signature(type, element_count, UNIT_ELEMENTS).bytes;
}
