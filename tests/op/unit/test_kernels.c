/* Every predefined operation on every type, against scalar references, on each instruction set. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "libmini_mpi/datatype/predefined.h"
#include "libmini_mpi/layout/instruction_set.h"
#include "libmini_mpi/op/op.h"
#include "mpi.h"

enum { MAX_COUNT = 130, MAX_ELEMENT_BYTES = 32 };

typedef unsigned __int128 uint128;

/* One scalar component of an element. */
struct part {
    enum { SIGNED, UNSIGNED, BINARY, EXTENDED } kind;
    int size;
};

static const struct part parts[FORMAT_COUNT][2] = {
    [FORMAT_INT8] = {{SIGNED, 1}},
    [FORMAT_UINT8] = {{UNSIGNED, 1}},
    [FORMAT_INT16] = {{SIGNED, 2}},
    [FORMAT_UINT16] = {{UNSIGNED, 2}},
    [FORMAT_INT32] = {{SIGNED, 4}},
    [FORMAT_UINT32] = {{UNSIGNED, 4}},
    [FORMAT_INT64] = {{SIGNED, 8}},
    [FORMAT_UINT64] = {{UNSIGNED, 8}},
    [FORMAT_INT128] = {{SIGNED, 16}},
    [FORMAT_HALF] = {{BINARY, 2}},
    [FORMAT_FLOAT] = {{BINARY, 4}},
    [FORMAT_DOUBLE] = {{BINARY, 8}},
    [FORMAT_EXTENDED] = {{EXTENDED, 16}},
    [FORMAT_QUAD] = {{BINARY, 16}},
    [FORMAT_HALF_COMPLEX] = {{BINARY, 2}, {BINARY, 2}},
    [FORMAT_FLOAT_COMPLEX] = {{BINARY, 4}, {BINARY, 4}},
    [FORMAT_DOUBLE_COMPLEX] = {{BINARY, 8}, {BINARY, 8}},
    [FORMAT_EXTENDED_COMPLEX] = {{EXTENDED, 16}, {EXTENDED, 16}},
    [FORMAT_QUAD_COMPLEX] = {{BINARY, 16}, {BINARY, 16}},
    [FORMAT_SHORT_INT] = {{SIGNED, 2}, {SIGNED, 4}},
    [FORMAT_INT_INT] = {{SIGNED, 4}, {SIGNED, 4}},
    [FORMAT_LONG_INT] = {{SIGNED, 8}, {SIGNED, 4}},
    [FORMAT_FLOAT_INT] = {{BINARY, 4}, {SIGNED, 4}},
    [FORMAT_DOUBLE_INT] = {{BINARY, 8}, {SIGNED, 4}},
    [FORMAT_EXTENDED_INT] = {{EXTENDED, 16}, {SIGNED, 4}},
    [FORMAT_FLOAT_FLOAT] = {{BINARY, 4}, {BINARY, 4}},
    [FORMAT_DOUBLE_DOUBLE] = {{BINARY, 8}, {BINARY, 8}},
};

union number {
    uint128 integer;
    _Float16 binary16;
    float binary32;
    double binary64;
    long double extended;
    quad binary128;
};

static uint128 load_integer(struct part part, const char *address)
{
    uint128 value = part.kind == SIGNED && (address[part.size - 1] & 0x80) ? ~(uint128)0 : 0;
    memcpy(&value, address, part.size);
    return value;
}

/* binary128 represents every other real format, and every integer of a pair, exactly. */
static quad load_value(struct part part, const char *address)
{
    union number number = {};
    memcpy(&number, address, part.size);
    if (part.kind != BINARY)
        return part.kind == EXTENDED ? (quad)number.extended
                                     : (quad)(int64_t)load_integer(part, address);
    return part.size == 2   ? number.binary16
           : part.size == 4 ? number.binary32
           : part.size == 8 ? number.binary64
                            : number.binary128;
}

static void store_value(struct part part, char *address, quad value)
{
    union number number = {};
    if (part.kind == SIGNED)
        number.integer = (int64_t)value;
    else if (part.kind == EXTENDED)
        number.extended = value;
    else if (part.size == 2)
        number.binary16 = (float)value;
    else if (part.size == 4)
        number.binary32 = value;
    else if (part.size == 8)
        number.binary64 = value;
    else
        number.binary128 = value;
    memcpy(address, &number, part.size);
}

/* Rounds an intermediate result to the precision of `part`. binary16 is computed in float. */
static quad round_intermediate(struct part part, quad value)
{
    char bytes[sizeof value];
    part.size = max(part.size, sizeof(float));
    store_value(part, bytes, value);
    return load_value(part, bytes);
}

/* Zeros, ties and special values are common. Reals have 40 bits, so products must be rounded. */
static void store_random_value(struct part part, char *address)
{
    const quad special[] = {0, -0.0, 1, -1, INFINITY, -INFINITY, NAN, -NAN};
    if (part.kind >= BINARY) {
        store_value(part, address,
                    random() % 2
                        ? special[random() % LENGTH(special)]
                        : (quad)(random() * 512 + random() % 512 - (1L << 39)) / (1L << 35));
        return;
    }
    int style = random() % 4;
    for (int byte = 0; byte < part.size; byte++)
        address[byte] = style == 0                           ? 0
                        : style == 1                         ? -1
                        : style == 2 && random() % part.size ? 0
                                                             : random();
}

static uint128 compute_integer_reference(enum op_index op, uint128 a, uint128 b)
{
    bool less = (__int128)a < (__int128)b;
    const uint128 results[PREDEFINED_OP_COUNT] = {
        [OP_SUM] = a + b,  [OP_PROD] = a * b,   [OP_MIN] = less ? a : b, [OP_MAX] = less ? b : a,
        [OP_BAND] = a & b, [OP_BOR] = a | b,    [OP_BXOR] = a ^ b,       [OP_LAND] = a && b,
        [OP_LOR] = a || b, [OP_LXOR] = !a != !b};
    return results[op];
}

/* Whether `a` is strictly better than `b` under `op`. A NaN is better than any number. */
static bool is_strict_extremum(enum op_index op, quad a, quad b)
{
    if (a != a || b != b)
        return b == b;
    return op == OP_MIN || op == OP_MINLOC ? a < b : a > b;
}

static void assert_value(struct part part, const char *address, quad expected)
{
    char bytes[sizeof expected];
    store_value(part, bytes, expected);
    quad actual = load_value(part, address), rounded_expected = load_value(part, bytes);
    assert_true(actual == rounded_expected ||
                (actual != actual && rounded_expected != rounded_expected));
}

static void check_element(enum op_index op, const struct part part[2], const char *out,
                          const char *left, const char *right)
{
    int second = part[0].size;
    if (part->kind < BINARY && !part[1].size) {
        uint128 expected =
            compute_integer_reference(op, load_integer(*part, left), load_integer(*part, right));
        assert_memory_equal(out, &expected, part->size);
        return;
    }
    quad a = load_value(*part, left), c = load_value(*part, right);
    if (!part[1].size) {
        assert_value(*part, out,
                     op == OP_SUM                   ? a + c
                     : op == OP_PROD                ? a * c
                     : is_strict_extremum(op, c, a) ? c
                                                    : a);
        return;
    }
    quad b = load_value(part[1], left + second), d = load_value(part[1], right + second);
    if (op == OP_SUM) {
        assert_value(*part, out, a + c);
        assert_value(*part, out + second, b + d);
    } else if (op == OP_PROD) {
        assert_value(*part, out,
                     round_intermediate(*part, round_intermediate(*part, a * c) -
                                                   round_intermediate(*part, b * d)));
        assert_value(*part, out + second,
                     round_intermediate(*part, round_intermediate(*part, a * d) +
                                                   round_intermediate(*part, b * c)));
    } else {
        bool keep = is_strict_extremum(op, a, c) || (!is_strict_extremum(op, c, a) && b <= d);
        assert_value(part[0], out, keep ? a : c);
        assert_value(part[1], out + second, keep ? b : d);
    }
}

static void apply_op(enum op_index op, struct datatype *type, char *out, const char *left,
                     const char *right, int count)
{
    struct reduction_op reduction;
    assert_int_equal(op_get_reduction(&predefined_ops[op], type, &reduction), MPI_SUCCESS);
    assert_int_equal(reduction.element_bytes, type->size);
    reduction.combine(out, left, right, count, &reduction);
}

static void check_op_on_type(enum op_index op, struct datatype *type)
{
    const struct part *part = parts[datatype_get_traits(type)->format];
    int size = type->size;
    assert_int_equal(size, part[0].size + part[1].size);
    static char left[MAX_COUNT * MAX_ELEMENT_BYTES], right[sizeof left], expected[sizeof left],
        output[sizeof left + 2];
    memset(expected, 0, sizeof expected);
    for (int offset = 0; offset < MAX_COUNT * size; offset += size) {
        for (int i = 0; i < 2 && part[i].size; i++) {
            store_random_value(part[i], left + offset + i * part->size);
            store_random_value(part[i], right + offset + i * part->size);
        }
        apply_op(op, type, expected + offset, left + offset, right + offset, 1);
        check_element(op, part, expected + offset, left + offset, right + offset);
    }

    /* Expect identical bits at every count, misaligned, in place or not, and no overrun. */
    enum instruction_set best = instruction_set;
    for (int isa = ISA_BASELINE; isa <= min(best, ISA_AVX512); isa++) {
        instruction_set = isa;
        for (int count = 1; count <= MAX_COUNT; count++) {
            char *out = output + 1;
            int aliasing = (count + isa) % 3, bytes = count * size;
            memcpy(out, aliasing == 0 ? left : right, bytes);
            out[bytes] = 0x5a;
            apply_op(op, type, out, aliasing == 0 ? out : left, aliasing == 1 ? out : right, count);
            assert_true(memcmp(out, expected, bytes) == 0 && out[bytes] == 0x5a);
        }
    }
    instruction_set = best;
}

static bool is_op_allowed(enum op_index op, enum type_family family)
{
    bool integer =
        family == FAMILY_C_INTEGER || family == FAMILY_FORTRAN_INTEGER || family == FAMILY_ADDRESS;
    if (op == OP_MIN || op == OP_MAX)
        return integer || family == FAMILY_REAL;
    if (op == OP_SUM || op == OP_PROD)
        return integer || family == FAMILY_REAL || family == FAMILY_COMPLEX;
    if (op == OP_LAND || op == OP_LOR || op == OP_LXOR)
        return family == FAMILY_C_INTEGER || family == FAMILY_ADDRESS || family == FAMILY_LOGICAL;
    if (op == OP_BAND || op == OP_BOR || op == OP_BXOR)
        return integer || family == FAMILY_BYTE;
    return (op == OP_MINLOC || op == OP_MAXLOC) && family == FAMILY_PAIR;
}

static void test_every_op_and_type_is_correct_or_rejected(void **)
{
    srandom(1);
    for (int op = 0; op < PREDEFINED_OP_COUNT; op++) {
        for (struct datatype *type = predefined_datatypes;
             type < predefined_datatypes + PREDEFINED_DATATYPE_COUNT; type++) {
            struct reduction_op reduction;
            if (is_op_allowed(op, datatype_get_traits(type)->family))
                check_op_on_type(op, type);
            else
                assert_int_equal(op_get_reduction(&predefined_ops[op], type, &reduction),
                                 MPI_ERR_OP);
        }
    }
}

static void test_accumulate_replace_and_no_op(void **)
{
    struct reduction_op reduction;
    int target[] = {1, 2}, origin[] = {3, 4};
    assert_int_equal(op_get_accumulate_reduction(OP(NO_OP), DATATYPE(INT), &reduction),
                     MPI_SUCCESS);
    reduction.combine(target, target, origin, 2, &reduction);
    assert_true(target[0] == 1 && target[1] == 2);
    assert_int_equal(op_get_accumulate_reduction(OP(REPLACE), DATATYPE(INT), &reduction),
                     MPI_SUCCESS);
    reduction.combine(target, target, origin, 2, &reduction);
    assert_true(target[0] == 3 && target[1] == 4);
    assert_int_equal(op_get_accumulate_reduction(OP(BAND), DATATYPE(FLOAT), &reduction),
                     MPI_ERR_OP);
    assert_int_equal(op_get_accumulate_reduction(&(struct op){}, DATATYPE(INT), &reduction),
                     MPI_ERR_OP);
}

static uint16_t apply_to_binary16(enum op_index op, uint16_t left, uint16_t right)
{
    uint16_t result;
    apply_op(op, DATATYPE(REAL2), (char *)&result, (char *)&left, (char *)&right, 1);
    return result;
}

/* The encoding of 2^exponent, for an exponent of at least -24. */
static uint16_t encode_power_of_two(int exponent)
{
    return exponent < -14 ? 1 << (exponent + 24) : (exponent + 15) << 10;
}

/* Compares encodings, so that the reference does not depend on the compiler's conversions. */
static void test_binary16_is_exact_and_rounds_to_even(void **)
{
    enum { SIGN = 0x8000, ONE = 0x3c00, INFINITE = 0x7c00, QUIET_NAN = 0x7e00 };
    for (int bits = 0; bits < INFINITE; bits++) {
        assert_int_equal(apply_to_binary16(OP_PROD, bits, ONE), bits);
        assert_int_equal(apply_to_binary16(OP_PROD, bits, SIGN | ONE), SIGN | bits);
        int ulp_exponent = max(bits >> 10, 1) - 25;
        assert_int_equal(apply_to_binary16(OP_SUM, bits, encode_power_of_two(ulp_exponent)),
                         bits + 1);
        if (ulp_exponent < -23) {
            /* Half an ulp is not representable, so a product makes the tie. */
            assert_int_equal(apply_to_binary16(OP_PROD, bits, encode_power_of_two(-1)),
                             bits / 2 + (bits % 4 == 3));
            continue;
        }
        uint16_t half_ulp = encode_power_of_two(ulp_exponent - 1);
        assert_int_equal(apply_to_binary16(OP_SUM, bits, half_ulp - 1), bits);
        assert_int_equal(apply_to_binary16(OP_SUM, bits, half_ulp), bits + bits % 2);
        assert_int_equal(apply_to_binary16(OP_SUM, bits, half_ulp + 1), bits + 1);
    }
    assert_int_equal(apply_to_binary16(OP_PROD, INFINITE - 1, INFINITE - 1), INFINITE);
    assert_int_equal(apply_to_binary16(OP_SUM, QUIET_NAN | 1, QUIET_NAN | 2), QUIET_NAN | 1);
    assert_int_equal(apply_to_binary16(OP_MIN, ONE, INFINITE | 1), QUIET_NAN | 1);
    assert_int_equal(apply_to_binary16(OP_MAX, INFINITE | 1, ONE), QUIET_NAN | 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_op_and_type_is_correct_or_rejected),
        cmocka_unit_test(test_accumulate_replace_and_no_op),
        cmocka_unit_test(test_binary16_is_exact_and_rounds_to_even),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
