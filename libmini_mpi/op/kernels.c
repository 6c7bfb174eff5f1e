/*
 * Each operation is one scalar expression, which the compiler vectorizes once per instruction set.
 * The expressions fix the result bit for bit, whichever instructions the compiler selects.
 */
#include "libmini_mpi/op/kernels.h"

#include <math.h>

#ifdef __clang__
#pragma clang diagnostic ignored "-Wpass-failed" /* sanitizer checks prevent vectorization */
#endif

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and declarations. */

/* `body` sets o[i] from l[i] and r[i]. Iterations are independent, even if `out` is an input. */
#define LOOP(name, target, hint, type, body)                                                       \
    target static void reduce_##name(void *out, const void *left, const void *right,               \
                                     int64_t count, const struct reduction_op *)                   \
    {                                                                                              \
        typedef type __attribute__((aligned(1), may_alias)) element;                               \
        element *o = out;                                                                          \
        const element *l = left, *r = right;                                                       \
        hint for (int64_t i = 0; i < count; i++)                                                   \
        {                                                                                          \
            body                                                                                   \
        }                                                                                          \
    }

#define SIMD _Pragma("omp simd")
#define SCALAR(name, type, body) LOOP(name, , , type, body)
#define SCALAR_ROW(name) {reduce_##name, reduce_##name, reduce_##name}

#ifdef __x86_64__
#define VECTOR(name, type, body)                                                                   \
    LOOP(name, , SIMD, type, body)                                                                 \
    LOOP(name##_avx2, TARGET_AVX2, SIMD, type, body)                                               \
    LOOP(name##_avx512, TARGET_AVX512, SIMD, type, body)
#define VECTOR_ROW(name) {reduce_##name, reduce_##name##_avx2, reduce_##name##_avx512}
#else
#define VECTOR(name, type, body) LOOP(name, , SIMD, type, body)
#define VECTOR_ROW SCALAR_ROW
#endif

#define ELEMENTWISE(type, expression)                                                              \
    type a = l[i];                                                                                 \
    type b = r[i];                                                                                 \
    o[i] = (expression);

/* Integer arithmetic is unsigned, so it wraps; `1u *` prevents promotion of short types to int. */

#define ORDERED(KIND, name, type)                                                                  \
    KIND(min_##name, type, ELEMENTWISE(type, a < b ? a : b))                                       \
    KIND(max_##name, type, ELEMENTWISE(type, a > b ? a : b))

#define INTEGER(KIND, bits, type)                                                                  \
    KIND(sum_##bits, type, ELEMENTWISE(type, a + b))                                               \
    KIND(prod_##bits, type, ELEMENTWISE(type, 1u * a * b))                                         \
    KIND(band_##bits, type, ELEMENTWISE(type, (a) & (b)))                                          \
    KIND(bor_##bits, type, ELEMENTWISE(type, a | b))                                               \
    KIND(bxor_##bits, type, ELEMENTWISE(type, a ^ b))                                              \
    KIND(land_##bits, type, ELEMENTWISE(type, (a != 0) & (b != 0)))                                \
    KIND(lor_##bits, type, ELEMENTWISE(type, (a | b) != 0))                                        \
    KIND(lxor_##bits, type, ELEMENTWISE(type, (a != 0) ^ (b != 0)))

#define INTEGERS(bits)                                                                             \
    INTEGER(VECTOR, bits, uint##bits##_t)                                                          \
    ORDERED(VECTOR, int##bits, int##bits##_t)                                                      \
    ORDERED(VECTOR, uint##bits, uint##bits##_t)

INTEGERS(8)
INTEGERS(16)
INTEGERS(32)
INTEGERS(64)
INTEGER(SCALAR, 128, unsigned __int128)
ORDERED(SCALAR, int128, __int128)

/* The compiler cannot see this value, and so cannot simplify a product with it. */
__attribute__((const, noinline)) static float get_opaque_minus_one(void)
{
    static const volatile float minus_one = -1;
    return minus_one;
}

/*
 * Compilers narrow a float comparison or selection of _Float16 operands back to _Float16. That
 * costs a library call, and skips the conversion that quiets a signaling NaN. Multiplying each
 * operand by an opaque one prevents it.
 */
#define LOAD_REAL(value)                                                                           \
    (sizeof(value) == 2 ? (value) * (get_opaque_minus_one() * get_opaque_minus_one()) : (value))

#define ELEMENTWISE_REAL(type, expression)                                                         \
    type a = LOAD_REAL(l[i]);                                                                      \
    type b = LOAD_REAL(r[i]);                                                                      \
    o[i] = (expression);

/*
 * Given two NaNs, the processor returns the first operand, and the compiler may swap operands. So a
 * NaN in `a` is combined with itself, which makes the result's payload deterministic.
 */

#define REAL(KIND, name, stored_type, type)                                                        \
    KIND(sum_##name, stored_type, ELEMENTWISE_REAL(type, a + (a != a ? a : b)))                    \
    KIND(prod_##name, stored_type, ELEMENTWISE_REAL(type, (a) * (a != a ? a : b)))                 \
    KIND(min_##name, stored_type, ELEMENTWISE_REAL(type, ((a != a) | (a <= b)) ? a : b))           \
    KIND(max_##name, stored_type, ELEMENTWISE_REAL(type, ((a != a) | (a >= b)) ? a : b))

/*
 * GCC fuses a complex product's subtraction and addition into one FMA instruction, regardless of
 * -ffp-contract. It does not fuse two additions, so the factor -1 is hidden from it.
 */
#define COMPLEX_PRODUCT(type)                                                                      \
    type a = l[2 * i];                                                                             \
    type b = l[2 * i + 1];                                                                         \
    type c = r[2 * i];                                                                             \
    type d = r[2 * i + 1];                                                                         \
    type real = a * c + b * (d * get_opaque_minus_one());                                          \
    type imaginary = a * d + b * c;                                                                \
    o[2 * i] = real != real ? (type)NAN : real;                                                    \
    o[2 * i + 1] = imaginary != imaginary ? (type)NAN : imaginary;

#define COMPLEX_SUM(name, real_format)                                                             \
    static void reduce_##name(void *out, const void *left, const void *right, int64_t count,       \
                              const struct reduction_op *self)                                     \
    {                                                                                              \
        get_reduction_kernel(real_format, OP_SUM)(out, left, right, 2 * count, self);              \
    }

#define REAL_AND_COMPLEX(KIND, name, format, stored_type, type)                                    \
    REAL(KIND, name, stored_type, type)                                                            \
    COMPLEX_SUM(sum_complex_##name, format)                                                        \
    KIND(prod_complex_##name, stored_type, COMPLEX_PRODUCT(type))

/* Elements have `stored_type`, and are computed in `type`. */
REAL_AND_COMPLEX(VECTOR, half, FORMAT_HALF, _Float16, float)
REAL_AND_COMPLEX(VECTOR, float, FORMAT_FLOAT, float, float)
REAL_AND_COMPLEX(VECTOR, double, FORMAT_DOUBLE, double, double)
REAL_AND_COMPLEX(SCALAR, extended, FORMAT_EXTENDED, long double, long double)
REAL_AND_COMPLEX(SCALAR, quad, FORMAT_QUAD, quad, quad)

/* MINLOC and MAXLOC. A NaN takes precedence over any number; a tie selects the lower index. */

#define SELECT_LOCATION(value_type, index_type, COMPARE)                                           \
    value_type a = l[i].value;                                                                     \
    value_type b = r[i].value;                                                                     \
    index_type index_a = l[i].index;                                                               \
    index_type index_b = r[i].index;                                                               \
    int a_is_extremum = (a != a) | (a COMPARE b);                                                  \
    int b_is_extremum = (b != b) | (b COMPARE a);                                                  \
    int select_a = a_is_extremum & (!b_is_extremum | (index_a <= index_b));                        \
    o[i].value = select_a ? a : b;                                                                 \
    o[i].index = select_a ? index_a : index_b;

#define PAIR(KIND, name, value_type, index_type)                                                   \
    struct __attribute__((packed, may_alias)) name {                                               \
        value_type value;                                                                          \
        index_type index;                                                                          \
    };                                                                                             \
    KIND(minloc_##name, struct name, SELECT_LOCATION(value_type, index_type, <=))                  \
    KIND(maxloc_##name, struct name, SELECT_LOCATION(value_type, index_type, >=))

PAIR(VECTOR, int_int, int, int)
PAIR(VECTOR, float_int, float, int)
PAIR(VECTOR, float_float, float, float)
PAIR(VECTOR, double_double, double, double)
/* In these pairs the value and the index differ in width, which prevents vectorization. */
PAIR(SCALAR, short_int, short, int)
PAIR(SCALAR, long_int, long, int)
PAIR(SCALAR, double_int, double, int)
PAIR(SCALAR, extended_int, long double, int)

/* NOLINTEND(bugprone-macro-parentheses) */

#define INTEGER_ROWS(ROW, bits, ordered)                                                           \
    {[OP_SUM] = ROW(sum_##bits),    [OP_PROD] = ROW(prod_##bits), [OP_MIN] = ROW(min_##ordered),   \
     [OP_MAX] = ROW(max_##ordered), [OP_BAND] = ROW(band_##bits), [OP_BOR] = ROW(bor_##bits),      \
     [OP_BXOR] = ROW(bxor_##bits),  [OP_LAND] = ROW(land_##bits), [OP_LOR] = ROW(lor_##bits),      \
     [OP_LXOR] = ROW(lxor_##bits)}
#define REAL_ROWS(ROW, name)                                                                       \
    {[OP_SUM] = ROW(sum_##name),                                                                   \
     [OP_PROD] = ROW(prod_##name),                                                                 \
     [OP_MIN] = ROW(min_##name),                                                                   \
     [OP_MAX] = ROW(max_##name)}
#define COMPLEX_ROWS(ROW, name)                                                                    \
    {[OP_SUM] = SCALAR_ROW(sum_complex_##name), [OP_PROD] = ROW(prod_complex_##name)}
#define PAIR_ROWS(ROW, name) {[OP_MINLOC] = ROW(minloc_##name), [OP_MAXLOC] = ROW(maxloc_##name)}

reduction_kernel *const reduction_kernels[FORMAT_COUNT][OP_REPLACE][ISA_AVX512 + 1] = {
    [FORMAT_INT8] = INTEGER_ROWS(VECTOR_ROW, 8, int8),
    [FORMAT_UINT8] = INTEGER_ROWS(VECTOR_ROW, 8, uint8),
    [FORMAT_INT16] = INTEGER_ROWS(VECTOR_ROW, 16, int16),
    [FORMAT_UINT16] = INTEGER_ROWS(VECTOR_ROW, 16, uint16),
    [FORMAT_INT32] = INTEGER_ROWS(VECTOR_ROW, 32, int32),
    [FORMAT_UINT32] = INTEGER_ROWS(VECTOR_ROW, 32, uint32),
    [FORMAT_INT64] = INTEGER_ROWS(VECTOR_ROW, 64, int64),
    [FORMAT_UINT64] = INTEGER_ROWS(VECTOR_ROW, 64, uint64),
    [FORMAT_INT128] = INTEGER_ROWS(SCALAR_ROW, 128, int128),
    [FORMAT_HALF] = REAL_ROWS(VECTOR_ROW, half),
    [FORMAT_FLOAT] = REAL_ROWS(VECTOR_ROW, float),
    [FORMAT_DOUBLE] = REAL_ROWS(VECTOR_ROW, double),
    [FORMAT_EXTENDED] = REAL_ROWS(SCALAR_ROW, extended),
    [FORMAT_QUAD] = REAL_ROWS(SCALAR_ROW, quad),
    [FORMAT_HALF_COMPLEX] = COMPLEX_ROWS(VECTOR_ROW, half),
    [FORMAT_FLOAT_COMPLEX] = COMPLEX_ROWS(VECTOR_ROW, float),
    [FORMAT_DOUBLE_COMPLEX] = COMPLEX_ROWS(VECTOR_ROW, double),
    [FORMAT_EXTENDED_COMPLEX] = COMPLEX_ROWS(SCALAR_ROW, extended),
    [FORMAT_QUAD_COMPLEX] = COMPLEX_ROWS(SCALAR_ROW, quad),
    [FORMAT_SHORT_INT] = PAIR_ROWS(SCALAR_ROW, short_int),
    [FORMAT_INT_INT] = PAIR_ROWS(VECTOR_ROW, int_int),
    [FORMAT_LONG_INT] = PAIR_ROWS(SCALAR_ROW, long_int),
    [FORMAT_FLOAT_INT] = PAIR_ROWS(VECTOR_ROW, float_int),
    [FORMAT_DOUBLE_INT] = PAIR_ROWS(SCALAR_ROW, double_int),
    [FORMAT_EXTENDED_INT] = PAIR_ROWS(SCALAR_ROW, extended_int),
    [FORMAT_FLOAT_FLOAT] = PAIR_ROWS(VECTOR_ROW, float_float),
    [FORMAT_DOUBLE_DOUBLE] = PAIR_ROWS(VECTOR_ROW, double_double),
};
