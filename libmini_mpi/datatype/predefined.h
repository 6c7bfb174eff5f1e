/* The predefined datatypes. DATATYPE(INT) is the address of the object behind MPI_INT. */
#pragma once

#include <limits.h>

#include "libmini_mpi/datatype/datatype.h"

/* IEEE binary128. */
#ifdef __x86_64__
typedef __float128 quad;
#else
typedef long double quad;
#endif

/* The standard's groups of basic types, which determine the valid reduction operations. */
enum type_family {
    FAMILY_NONE,
    FAMILY_C_INTEGER,
    FAMILY_FORTRAN_INTEGER,
    FAMILY_ADDRESS,
    FAMILY_REAL,
    FAMILY_COMPLEX,
    FAMILY_LOGICAL,
    FAMILY_BYTE,
    FAMILY_PAIR,
};

/* The representation of a value in memory. */
enum value_format {
    FORMAT_INT8,
    FORMAT_UINT8,
    FORMAT_INT16,
    FORMAT_UINT16,
    FORMAT_INT32,
    FORMAT_UINT32,
    FORMAT_INT64,
    FORMAT_UINT64,
    FORMAT_INT128,
    FORMAT_HALF,
    FORMAT_FLOAT,
    FORMAT_DOUBLE,
    FORMAT_EXTENDED,
    FORMAT_QUAD,
    FORMAT_HALF_COMPLEX,
    FORMAT_FLOAT_COMPLEX,
    FORMAT_DOUBLE_COMPLEX,
    FORMAT_EXTENDED_COMPLEX,
    FORMAT_QUAD_COMPLEX,
    FORMAT_SHORT_INT,
    FORMAT_INT_INT,
    FORMAT_LONG_INT,
    FORMAT_FLOAT_INT,
    FORMAT_DOUBLE_INT,
    FORMAT_EXTENDED_INT,
    FORMAT_FLOAT_FLOAT,
    FORMAT_DOUBLE_DOUBLE,
    FORMAT_COUNT,
    FORMAT_CHAR = CHAR_MIN < 0 ? FORMAT_INT8 : FORMAT_UINT8,
};

/* X(name, a C type of the same size (of one part, if complex), family, format, external32 bytes) */
#define SCALAR_DATATYPES(X)                                                                        \
    X(AINT, intptr_t, ADDRESS, INT64, 8)                                                           \
    X(COUNT, int64_t, ADDRESS, INT64, 8)                                                           \
    X(OFFSET, int64_t, ADDRESS, INT64, 8)                                                          \
    X(PACKED, char, NONE, UINT8, 1)                                                                \
    X(SHORT, short, C_INTEGER, INT16, 2)                                                           \
    X(INT, int, C_INTEGER, INT32, 4)                                                               \
    X(LONG, long, C_INTEGER, INT64, 4)                                                             \
    X(LONG_LONG, long long, C_INTEGER, INT64, 8)                                                   \
    X(UNSIGNED_SHORT, short, C_INTEGER, UINT16, 2)                                                 \
    X(UNSIGNED, int, C_INTEGER, UINT32, 4)                                                         \
    X(UNSIGNED_LONG, long, C_INTEGER, UINT64, 4)                                                   \
    X(UNSIGNED_LONG_LONG, long long, C_INTEGER, UINT64, 8)                                         \
    X(FLOAT, float, REAL, FLOAT, 4)                                                                \
    X(C_FLOAT_COMPLEX, float, COMPLEX, FLOAT_COMPLEX, 8)                                           \
    X(CXX_FLOAT_COMPLEX, float, COMPLEX, FLOAT_COMPLEX, 8)                                         \
    X(DOUBLE, double, REAL, DOUBLE, 8)                                                             \
    X(C_DOUBLE_COMPLEX, double, COMPLEX, DOUBLE_COMPLEX, 16)                                       \
    X(CXX_DOUBLE_COMPLEX, double, COMPLEX, DOUBLE_COMPLEX, 16)                                     \
    X(LOGICAL, int, LOGICAL, INT32, 4)                                                             \
    X(INTEGER, int, FORTRAN_INTEGER, INT32, 4)                                                     \
    X(REAL, float, REAL, FLOAT, 4)                                                                 \
    X(COMPLEX, float, COMPLEX, FLOAT_COMPLEX, 8)                                                   \
    X(DOUBLE_PRECISION, double, REAL, DOUBLE, 8)                                                   \
    X(DOUBLE_COMPLEX, double, COMPLEX, DOUBLE_COMPLEX, 16)                                         \
    X(CHARACTER, char, NONE, UINT8, 1)                                                             \
    X(LONG_DOUBLE, long double, REAL, EXTENDED, 16)                                                \
    X(C_LONG_DOUBLE_COMPLEX, long double, COMPLEX, EXTENDED_COMPLEX, 32)                           \
    X(CXX_LONG_DOUBLE_COMPLEX, long double, COMPLEX, EXTENDED_COMPLEX, 32)                         \
    X(C_BOOL, bool, LOGICAL, UINT8, 1)                                                             \
    X(CXX_BOOL, bool, LOGICAL, UINT8, 1)                                                           \
    X(WCHAR, wchar_t, NONE, UINT32, 2)                                                             \
    X(INT8_T, int8_t, C_INTEGER, INT8, 1)                                                          \
    X(UINT8_T, uint8_t, C_INTEGER, UINT8, 1)                                                       \
    X(CHAR, char, C_INTEGER, CHAR, 1)                                                              \
    X(SIGNED_CHAR, char, C_INTEGER, INT8, 1)                                                       \
    X(UNSIGNED_CHAR, char, C_INTEGER, UINT8, 1)                                                    \
    X(BYTE, char, BYTE, UINT8, 1)                                                                  \
    X(INT16_T, int16_t, C_INTEGER, INT16, 2)                                                       \
    X(UINT16_T, uint16_t, C_INTEGER, UINT16, 2)                                                    \
    X(INT32_T, int32_t, C_INTEGER, INT32, 4)                                                       \
    X(UINT32_T, uint32_t, C_INTEGER, UINT32, 4)                                                    \
    X(INT64_T, int64_t, C_INTEGER, INT64, 8)                                                       \
    X(UINT64_T, uint64_t, C_INTEGER, UINT64, 8)                                                    \
    X(LOGICAL1, int8_t, LOGICAL, INT8, 1)                                                          \
    X(INTEGER1, int8_t, FORTRAN_INTEGER, INT8, 1)                                                  \
    X(LOGICAL2, int16_t, LOGICAL, INT16, 2)                                                        \
    X(INTEGER2, int16_t, FORTRAN_INTEGER, INT16, 2)                                                \
    X(REAL2, _Float16, REAL, HALF, 2)                                                              \
    X(LOGICAL4, int32_t, LOGICAL, INT32, 4)                                                        \
    X(INTEGER4, int32_t, FORTRAN_INTEGER, INT32, 4)                                                \
    X(REAL4, float, REAL, FLOAT, 4)                                                                \
    X(COMPLEX4, _Float16, COMPLEX, HALF_COMPLEX, 4)                                                \
    X(LOGICAL8, int64_t, LOGICAL, INT64, 8)                                                        \
    X(INTEGER8, int64_t, FORTRAN_INTEGER, INT64, 8)                                                \
    X(REAL8, double, REAL, DOUBLE, 8)                                                              \
    X(COMPLEX8, float, COMPLEX, FLOAT_COMPLEX, 8)                                                  \
    X(LOGICAL16, __int128, LOGICAL, INT128, 16)                                                    \
    X(INTEGER16, __int128, FORTRAN_INTEGER, INT128, 16)                                            \
    X(REAL16, quad, REAL, QUAD, 16)                                                                \
    X(COMPLEX16, double, COMPLEX, DOUBLE_COMPLEX, 16)                                              \
    X(COMPLEX32, quad, COMPLEX, QUAD_COMPLEX, 32)

/* X(name, the value's name and C type, the index's name and C type, format, external32 bytes) */
#define PAIR_DATATYPES(X)                                                                          \
    X(FLOAT_INT, FLOAT, float, INT, int, FLOAT_INT, 8)                                             \
    X(DOUBLE_INT, DOUBLE, double, INT, int, DOUBLE_INT, 12)                                        \
    X(LONG_INT, LONG, long, INT, int, LONG_INT, 8)                                                 \
    X(2INT, INT, int, INT, int, INT_INT, 8)                                                        \
    X(SHORT_INT, SHORT, short, INT, int, SHORT_INT, 6)                                             \
    X(LONG_DOUBLE_INT, LONG_DOUBLE, long double, INT, int, EXTENDED_INT, 20)                       \
    X(2REAL, REAL, float, REAL, float, FLOAT_FLOAT, 8)                                             \
    X(2DOUBLE_PRECISION, DOUBLE_PRECISION, double, DOUBLE_PRECISION, double, DOUBLE_DOUBLE, 16)    \
    X(2INTEGER, INTEGER, int, INTEGER, int, INT_INT, 8)

/* X(name, ...), each object once: MPI_LONG_LONG_INT and MPI_C_COMPLEX are synonyms. */
#define PREDEFINED_DATATYPES(X) SCALAR_DATATYPES(X) PAIR_DATATYPES(X)

enum datatype_index {
#define X(name, ...) DATATYPE_##name,
    PREDEFINED_DATATYPES(X)
#undef X
        PREDEFINED_DATATYPE_COUNT,
    DATATYPE_LONG_LONG_INT = DATATYPE_LONG_LONG,
    DATATYPE_C_COMPLEX = DATATYPE_C_FLOAT_COMPLEX,
};

extern struct datatype predefined_datatypes[PREDEFINED_DATATYPE_COUNT];

#define DATATYPE(name) (&predefined_datatypes[DATATYPE_##name])

struct datatype_traits {
    const char *name; /* such as "MPI_INT"; not affected by MPI_Type_set_name */
    enum type_family family;
    enum value_format format;
};

extern const struct datatype_traits datatype_traits[PREDEFINED_DATATYPE_COUNT];

static inline const struct datatype_traits *datatype_get_traits(const struct datatype *predefined)
{
    return &datatype_traits[predefined->index];
}
