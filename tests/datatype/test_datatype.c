/* Datatypes and operations through the MPI API: known results, limits and invalid arguments. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <wchar.h>

#include <cmocka.h>
#include <mpi.h>

#define SELF MPI_COMM_SELF
#define OK(call) assert_int_equal(call, MPI_SUCCESS)

static const int sequence[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9};

static void assert_error_class(int error, int expected)
{
    int class;
    OK(MPI_Error_class(error, &class));
    assert_int_equal(class, expected);
}

static void assert_size_and_bounds(MPI_Datatype type, MPI_Count size, MPI_Count lb,
                                   MPI_Count extent)
{
    MPI_Count actual[3];
    OK(MPI_Type_size_c(type, &actual[0]));
    OK(MPI_Type_get_extent_c(type, &actual[1], &actual[2]));
    assert_int_equal(actual[0], size);
    assert_int_equal(actual[1], lb);
    assert_int_equal(actual[2], extent);
}

/* Commits `type`, compares one packed element with `expected`, and frees `type`. */
static void assert_packed_bytes(const void *from, MPI_Datatype type, const void *expected,
                                int bytes)
{
    char packed[64];
    int position = 0;
    OK(MPI_Type_commit(&type));
    OK(MPI_Pack(from, 1, type, packed, bytes, &position, SELF));
    assert_int_equal(position, bytes);
    assert_memory_equal(packed, expected, bytes);
    OK(MPI_Type_free(&type));
}

static void test_repeated_descending_and_empty_blocks(void **)
{
    MPI_Datatype type;
    OK(MPI_Type_indexed(3, (int[]){2, 1, 2}, (int[]){3, 3, 0}, MPI_INT, &type));
    assert_packed_bytes(sequence, type, (int[]){3, 4, 3, 0, 1}, 20);
    OK(MPI_Type_vector(4, 1, -2, MPI_INT, &type));
    assert_size_and_bounds(type, 16, -24, 28);
    assert_packed_bytes(sequence + 6, type, (int[]){6, 4, 2, 0}, 16);
    OK(MPI_Type_vector(3, 1, -1, MPI_CHAR, &type));
    assert_packed_bytes(&"abc"[2], type, "cba", 3);
    OK(MPI_Type_indexed(3, (int[]){0, 2, 0}, (int[]){-5, 1, 9}, MPI_INT, &type));
    assert_size_and_bounds(type, 8, 4, 8);
    assert_packed_bytes(sequence, type, (int[]){1, 2}, 8);
    OK(MPI_Type_create_struct(0, nullptr, nullptr, nullptr, &type));
    assert_size_and_bounds(type, 0, 0, 0);
    assert_packed_bytes(nullptr, type, "", 0);
}

static void test_misaligned_oldtype_keeps_padding(void **)
{
    MPI_Datatype padded, type;
    OK(MPI_Type_create_hvector(2, 1, 9, MPI_DOUBLE, &padded));
    assert_size_and_bounds(padded, 16, 0, 24);
    OK(MPI_Type_create_hvector(2, 1, 25, padded, &type));
    assert_size_and_bounds(type, 32, 0, 56);
    OK(MPI_Type_free(&type));
    OK(MPI_Type_free(&padded));
}

static void test_absolute_addresses_with_mpi_bottom(void **)
{
    int local = 42;
    MPI_Aint addresses[2];
    MPI_Datatype type;
    OK(MPI_Get_address(&local, &addresses[0]));
    OK(MPI_Get_address(sequence, &addresses[1]));
    addresses[1] = MPI_Aint_add(addresses[1], 7 * sizeof(int));
    OK(MPI_Type_create_hindexed(2, (int[]){1, 2}, addresses, MPI_INT, &type));
    assert_packed_bytes(MPI_BOTTOM, type, (int[]){42, 7, 8}, 12);
}

static void test_resized_columns_transpose_matrix(void **)
{
    enum { ROWS = 37, WIDTH = 256, COLUMNS = 21 };
    static int matrix[ROWS][WIDTH], round_trip[ROWS][WIDTH], transposed[COLUMNS][ROWS];
    for (int i = 0; i < ROWS * WIDTH; i++)
        matrix[i / WIDTH][i % WIDTH] = i + 1;
    MPI_Datatype column, type;
    OK(MPI_Type_vector(ROWS, 1, WIDTH, MPI_INT, &column));
    OK(MPI_Type_create_resized(column, 0, sizeof(int), &type));
    OK(MPI_Type_commit(&type));
    OK(MPI_Pack(matrix, COLUMNS, type, transposed, sizeof transposed, &(int){0}, SELF));
    OK(MPI_Unpack(transposed, sizeof transposed, &(int){0}, round_trip, COLUMNS, type, SELF));
    for (int row = 0; row < ROWS; row++) {
        for (int i = 0; i < COLUMNS; i++)
            assert_true(transposed[i][row] == matrix[row][i] &&
                        round_trip[row][i] == matrix[row][i]);
        assert_int_equal(round_trip[row][COLUMNS], 0);
    }
    OK(MPI_Type_free(&column));
    OK(MPI_Type_free(&type));
}

static void test_64_bit_sizes_and_overflow(void **)
{
    const MPI_Count huge = (MPI_Count)1 << 62;
    MPI_Datatype big, type;
    int size;
    OK(MPI_Type_contiguous_c(huge, MPI_BYTE, &big));
    assert_size_and_bounds(big, huge, 0, huge);
    OK(MPI_Type_size(big, &size));
    assert_int_equal(size, MPI_UNDEFINED);
    assert_error_class(MPI_Type_contiguous(2, big, &type), MPI_ERR_ARG);
    assert_error_class(MPI_Type_vector(2, 1, 0, big, &type), MPI_ERR_ARG);
    assert_error_class(MPI_Type_vector_c(2, 1, huge, MPI_INT, &type), MPI_ERR_ARG);
    assert_error_class(MPI_Type_indexed_c(1, (MPI_Count[]){1}, &huge, MPI_INT, &type), MPI_ERR_ARG);
    assert_error_class(
        MPI_Type_create_hindexed_block(2, 1, (MPI_Aint[]){-huge, huge}, MPI_INT, &type),
        MPI_ERR_ARG);
    assert_error_class(MPI_Type_create_resized(MPI_INT, huge, huge, &type), MPI_ERR_ARG);
    assert_error_class(MPI_Type_create_subarray_c(2, (MPI_Count[]){huge, 4}, (MPI_Count[]){1, 1},
                                                  (MPI_Count[]){0, 0}, MPI_ORDER_C, MPI_BYTE,
                                                  &type),
                       MPI_ERR_ARG);
    assert_error_class(MPI_Pack_size(2, big, SELF, &size), MPI_ERR_COUNT);
    assert_error_class(MPI_Status_set_elements_x(&(MPI_Status){0}, MPI_INT, huge), MPI_ERR_COUNT);
    OK(MPI_Type_free(&big));

    /* A huge count of empty blocks, and a huge count that commit must not enumerate. */
    OK(MPI_Type_vector_c(huge, 0, huge, MPI_INT, &type));
    assert_packed_bytes(sequence, type, "", 0);
    OK(MPI_Type_vector_c(huge / 2, 1, 2, MPI_BYTE, &type));
    OK(MPI_Type_commit(&type));
    OK(MPI_Type_free(&type));
}

static void test_nesting_depth_limit(void **)
{
    MPI_Datatype type, outer;
    OK(MPI_Type_vector(2, 1, 2, MPI_INT, &type));
    for (int depth = 2; depth <= 1000; depth++) {
        OK(MPI_Type_create_struct(2, (int[]){1, 0}, (MPI_Aint[]){0, 0},
                                  (MPI_Datatype[]){type, type}, &outer));
        OK(MPI_Type_free(&type));
        type = outer;
    }
    assert_error_class(MPI_Type_contiguous(1, type, &outer), MPI_ERR_TYPE);
    assert_packed_bytes(sequence, type, (int[]){0, 2}, 8);
}

static void test_large_constructors_decode_to_large_counts(void **)
{
    MPI_Datatype type, old;
    MPI_Count counts[4], large[3];
    int combiner, ints[7], int_counts[3];
    OK(MPI_Type_create_subarray_c(1, (MPI_Count[]){1L << 40}, (MPI_Count[]){5}, (MPI_Count[]){6},
                                  MPI_ORDER_C, MPI_INT, &type));
    OK(MPI_Type_get_envelope_c(type, &counts[0], &counts[1], &counts[2], &counts[3], &combiner));
    assert_memory_equal(counts, ((MPI_Count[]){2, 0, 3, 1}), sizeof counts);
    OK(MPI_Type_get_contents_c(type, 2, 0, 3, 1, ints, nullptr, large, &old));
    assert_true(ints[0] == 1 && ints[1] == MPI_ORDER_C && old == MPI_INT);
    assert_memory_equal(large, ((MPI_Count[]){1L << 40, 5, 6}), sizeof large);
    assert_error_class(
        MPI_Type_get_envelope(type, &int_counts[0], &int_counts[1], &int_counts[2], &combiner),
        MPI_ERR_TYPE);
    assert_error_class(MPI_Type_get_contents_c(type, 2, 0, 2, 1, ints, nullptr, large, &old),
                       MPI_ERR_ARG);
    OK(MPI_Type_free(&type));

    int expected_ints[] = {2, 1, 1, MPI_DISTRIBUTE_CYCLIC, 3, 2, MPI_ORDER_FORTRAN};
    OK(MPI_Type_create_darray_c(2, 1, 1, (MPI_Count[]){10}, &expected_ints[3], &expected_ints[4],
                                &expected_ints[5], expected_ints[6], MPI_INT, &type));
    OK(MPI_Type_get_contents_c(type, 7, 0, 1, 1, ints, nullptr, large, &old));
    assert_memory_equal(ints, expected_ints, sizeof expected_ints);
    assert_int_equal(large[0], 10);
    assert_packed_bytes(sequence, type, (int[]){3, 4, 5, 9}, 16);
    assert_error_class(MPI_Type_get_contents(MPI_INT, 0, 0, 0, nullptr, nullptr, nullptr),
                       MPI_ERR_TYPE);
}

static void test_type_lookup_by_properties(void **)
{
    MPI_Datatype type, round_trip;
    int arguments[2], counts[3], combiner;
    OK(MPI_Type_create_f90_real(10, MPI_UNDEFINED, &type));
    OK(MPI_Type_create_f90_real(10, MPI_UNDEFINED, &round_trip));
    assert_ptr_equal(type, round_trip);
    OK(MPI_Type_get_envelope(type, &counts[0], &counts[1], &counts[2], &combiner));
    assert_true(combiner == MPI_COMBINER_F90_REAL && counts[0] == 2 && counts[2] == 0);
    OK(MPI_Type_get_contents(type, 2, 0, 0, arguments, nullptr, nullptr));
    assert_true(arguments[0] == 10 && arguments[1] == MPI_UNDEFINED);
    double sum = 2;
    OK(MPI_Reduce_local(&(double){0.5}, &sum, 1, type, MPI_SUM));
    assert_true(sum == 2.5);
    assert_error_class(MPI_Type_free(&type), MPI_ERR_TYPE);

    OK(MPI_Type_create_f90_integer(5, &type));
    assert_size_and_bounds(type, 4, 0, 4);
    OK(MPI_Type_create_f90_complex(6, 100, &type));
    assert_size_and_bounds(type, 16, 0, 16);
    assert_error_class(MPI_Type_create_f90_integer(39, &type), MPI_ERR_ARG);
    assert_error_class(MPI_Type_create_f90_real(34, 1, &type), MPI_ERR_ARG);

    char name[MPI_MAX_OBJECT_NAME];
    OK(MPI_Type_get_name(MPI_C_FLOAT_COMPLEX, name, &(int){0}));
    assert_string_equal(name, "MPI_C_COMPLEX");

    OK(MPI_Type_match_size(MPI_TYPECLASS_COMPLEX, 16, &type));
    assert_ptr_equal(type, MPI_COMPLEX16);
    assert_error_class(MPI_Type_match_size(MPI_TYPECLASS_REAL, 3, &type), MPI_ERR_ARG);
    OK(MPI_Type_get_value_index(MPI_DOUBLE, MPI_INT, &type));
    assert_ptr_equal(type, MPI_DOUBLE_INT);
    OK(MPI_Type_get_value_index(MPI_BYTE, MPI_FLOAT, &type));
    assert_ptr_equal(type, MPI_DATATYPE_NULL);
}

static void assert_external32_bytes(const void *value, MPI_Datatype type, const char *expected,
                                    MPI_Aint bytes)
{
    char packed[32], repacked_bytes[32];
    long double unpacked[2];
    MPI_Aint size, position = 0, repacked = 0;
    OK(MPI_Pack_external_size("external32", 1, type, &size));
    OK(MPI_Pack_external("external32", value, 1, type, packed, size, &position));
    assert_true(size == bytes && position == bytes);
    assert_memory_equal(packed, expected, bytes);
    position = 0;
    OK(MPI_Unpack_external("external32", packed, size, &position, unpacked, 1, type));
    OK(MPI_Pack_external("external32", unpacked, 1, type, repacked_bytes, size, &repacked));
    assert_memory_equal(repacked_bytes, expected, bytes);
}

static void test_external32_sizes_and_encoding(void **)
{
    struct {
        long value;
        int index;
    } pair = {-3, 4};
    assert_external32_bytes(&(long){-2}, MPI_LONG, "\xff\xff\xff\xfe", 4);
    assert_external32_bytes(&(unsigned long){0xfffffffe}, MPI_UNSIGNED_LONG, "\xff\xff\xff\xfe", 4);
    assert_external32_bytes(&(wchar_t){0x20ac}, MPI_WCHAR, "\x20\xac", 2);
    assert_external32_bytes((float[]){1, -2}, MPI_C_FLOAT_COMPLEX, "\x3f\x80\0\0\xc0\0\0\0", 8);
    assert_external32_bytes(&(long double){1.5L}, MPI_LONG_DOUBLE,
                            "\x3f\xff\x80\0\0\0\0\0\0\0\0\0\0\0\0\0", 16);
    assert_external32_bytes(&pair, MPI_LONG_INT, "\xff\xff\xff\xfd\0\0\0\4", 8);

    char packed[8];
    MPI_Aint position = 0;
    assert_error_class(
        MPI_Pack_external("external32", &(long){1L << 31}, 1, MPI_LONG, packed, 8, &position),
        MPI_ERR_CONVERSION);
    assert_error_class(MPI_Pack_external("native", sequence, 1, MPI_INT, packed, 8, &position),
                       MPI_ERR_UNSUPPORTED_DATAREP);
    assert_int_equal(position, 0);
}

static void test_pack_checks_buffer_bounds(void **)
{
    int packed[] = {-1, -1, -1}, position = 4;
    assert_error_class(MPI_Pack(sequence, 2, MPI_INT, packed, 11, &position, SELF),
                       MPI_ERR_TRUNCATE);
    assert_error_class(MPI_Unpack(sequence, 11, &position, packed, 2, MPI_INT, SELF),
                       MPI_ERR_TRUNCATE);
    assert_error_class(MPI_Pack(sequence, 1, MPI_INT, nullptr, 12, &position, SELF), MPI_ERR_ARG);
    assert_error_class(MPI_Pack(sequence, 1, MPI_INT, packed, -1, &position, SELF), MPI_ERR_ARG);
    assert_error_class(MPI_Pack(sequence, 1, MPI_INT, packed, 12, &(int){-4}, SELF), MPI_ERR_ARG);
    assert_true(position == 4 && packed[0] == -1 && packed[1] == -1);
    OK(MPI_Pack(sequence + 5, 2, MPI_INT, packed, 12, &position, SELF));
    assert_true(position == 12 && packed[0] == -1 && packed[1] == 5 && packed[2] == 6);
}

static int create_subarray(int ndims, int size, int subsize, int start, int order)
{
    MPI_Datatype type;
    return MPI_Type_create_subarray(ndims, &size, &subsize, &start, order, MPI_INT, &type);
}

static int create_darray(int size, int rank, int distribution, int argument, int processes)
{
    MPI_Datatype type;
    return MPI_Type_create_darray(size, rank, 1, (int[]){10}, &distribution, &argument, &processes,
                                  MPI_ORDER_C, MPI_INT, &type);
}

static void test_invalid_constructor_arguments_are_rejected(void **)
{
    MPI_Datatype type = MPI_INT;
    assert_error_class(MPI_Type_free(&type), MPI_ERR_TYPE);
    assert_error_class(MPI_Type_contiguous(-1, MPI_INT, &type), MPI_ERR_COUNT);
    assert_error_class(MPI_Type_contiguous(1, MPI_DATATYPE_NULL, &type), MPI_ERR_TYPE);
    assert_int_not_equal(MPI_Type_indexed(1, (int[]){-1}, sequence, MPI_INT, &type), MPI_SUCCESS);
    assert_error_class(create_subarray(0, 4, 2, 0, MPI_ORDER_C), MPI_ERR_ARG);
    assert_error_class(create_subarray(1, 0, 0, 0, MPI_ORDER_C), MPI_ERR_ARG);
    assert_error_class(create_subarray(1, 4, 5, 0, MPI_ORDER_C), MPI_ERR_ARG);
    assert_error_class(create_subarray(1, 4, 2, 3, MPI_ORDER_C), MPI_ERR_ARG);
    assert_error_class(create_subarray(1, 4, 2, 0, 99), MPI_ERR_ARG);
    assert_error_class(create_darray(2, 2, MPI_DISTRIBUTE_BLOCK, 5, 2), MPI_ERR_RANK);
    assert_error_class(create_darray(2, 0, MPI_DISTRIBUTE_BLOCK, 4, 2), MPI_ERR_ARG);
    assert_error_class(create_darray(2, 0, MPI_DISTRIBUTE_BLOCK, 5, 3), MPI_ERR_ARG);
    assert_error_class(create_darray(2, 0, MPI_DISTRIBUTE_CYCLIC, 0, 2), MPI_ERR_ARG);
    assert_error_class(create_darray(2, 0, 99, 5, 2), MPI_ERR_ARG);

    OK(MPI_Type_contiguous(2, MPI_INT, &type));
    assert_error_class(MPI_Pack(sequence, 1, type, (int[2]){0}, 8, &(int){0}, SELF), MPI_ERR_TYPE);
    OK(MPI_Type_free(&type));
}

static void test_integers_wrap_and_nans_propagate(void **)
{
    for (int count = 1; count <= 130; count++) {
        uint8_t bytes[2][130];
        uint16_t shorts[2][130];
        uint64_t longs[2][130];
        double reals[2][130];
        for (int i = 0; i < count; i++) {
            bytes[0][i] = 200, bytes[1][i] = 100;
            shorts[0][i] = shorts[1][i] = 40000;
            longs[i % 2][i] = 1, longs[1 - i % 2][i] = UINT64_MAX;
            reals[i % 2][i] = NAN, reals[1 - i % 2][i] = i;
        }
        OK(MPI_Reduce_local(bytes[0], bytes[1], count, MPI_UINT8_T, MPI_SUM));
        OK(MPI_Reduce_local(shorts[0], shorts[1], count, MPI_UNSIGNED_SHORT, MPI_SUM));
        OK(MPI_Reduce_local(longs[0], longs[1], count, MPI_UNSIGNED_LONG, MPI_MIN));
        OK(MPI_Reduce_local(reals[0], reals[1], count, MPI_DOUBLE, count % 2 ? MPI_MIN : MPI_MAX));
        for (int i = 0; i < count; i++)
            assert_true(bytes[1][i] == 44 && shorts[1][i] == 14464 && longs[1][i] == 1 &&
                        isnan(reals[1][i]));
    }
}

static void test_predefined_operations_skip_gaps(void **)
{
    enum { COUNT = 1000 };
    static struct {
        double value;
        int index, padding;
    } in[COUNT], inout[COUNT];
    for (int i = 0; i < COUNT; i++) {
        in[i].value = i % 3, in[i].index = 5;
        inout[i].value = 1, inout[i].index = 7, inout[i].padding = i;
    }
    OK(MPI_Reduce_local(in, inout, COUNT, MPI_DOUBLE_INT, MPI_MAXLOC));
    for (int i = 0; i < COUNT; i++)
        assert_true(inout[i].value == fmax(i % 3, 1) && inout[i].index == (i % 3 ? 5 : 7) &&
                    inout[i].padding == i);

    MPI_Datatype type;
    int sums[] = {10, 10, 10, 10, 10, 10};
    OK(MPI_Type_vector(2, 1, 2, MPI_INT, &type));
    OK(MPI_Type_commit(&type));
    OK(MPI_Reduce_local(sequence, sums, 2, type, MPI_SUM));
    assert_memory_equal(sums, ((int[]){10, 10, 12, 13, 10, 15}), sizeof sums);
    OK(MPI_Type_free(&type));

    OK(MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 4},
                              (MPI_Datatype[]){MPI_INT, MPI_FLOAT}, &type));
    OK(MPI_Type_commit(&type));
    assert_error_class(MPI_Reduce_local(sequence, sums, 1, type, MPI_SUM), MPI_ERR_OP);
    assert_error_class(MPI_Reduce_local(sequence, sums, 1, MPI_FLOAT, MPI_BAND), MPI_ERR_OP);
    assert_error_class(MPI_Reduce_local(sequence, sums, 1, MPI_INT, MPI_REPLACE), MPI_ERR_OP);
    OK(MPI_Type_free(&type));
}

static void concatenate_digits(void *in, void *inout, MPI_Count *count, MPI_Datatype *type)
{
    assert_ptr_equal(*type, MPI_INT);
    for (MPI_Count i = 0; i < *count; i++)
        ((int *)inout)[i] += 10 * ((int *)in)[i];
}

static void test_user_operation_operand_order(void **)
{
    MPI_Op op, sum = MPI_SUM;
    int digits[] = {7, 8}, commutes;
    OK(MPI_Op_create_c(concatenate_digits, 0, &op));
    OK(MPI_Reduce_local(sequence + 1, digits, 2, MPI_INT, op));
    assert_true(digits[0] == 17 && digits[1] == 28);
    OK(MPI_Op_commutative(op, &commutes));
    assert_false(commutes);
    OK(MPI_Op_commutative(sum, &commutes));
    assert_true(commutes);
    OK(MPI_Op_free(&op));
    assert_ptr_equal(op, MPI_OP_NULL);
    assert_error_class(MPI_Op_free(&sum), MPI_ERR_OP);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_repeated_descending_and_empty_blocks),
        cmocka_unit_test(test_misaligned_oldtype_keeps_padding),
        cmocka_unit_test(test_absolute_addresses_with_mpi_bottom),
        cmocka_unit_test(test_resized_columns_transpose_matrix),
        cmocka_unit_test(test_64_bit_sizes_and_overflow),
        cmocka_unit_test(test_nesting_depth_limit),
        cmocka_unit_test(test_large_constructors_decode_to_large_counts),
        cmocka_unit_test(test_type_lookup_by_properties),
        cmocka_unit_test(test_external32_sizes_and_encoding),
        cmocka_unit_test(test_pack_checks_buffer_bounds),
        cmocka_unit_test(test_invalid_constructor_arguments_are_rejected),
        cmocka_unit_test(test_integers_wrap_and_nans_propagate),
        cmocka_unit_test(test_predefined_operations_skip_gaps),
        cmocka_unit_test(test_user_operation_operand_order),
    };
    MPI_Init(nullptr, nullptr);
    MPI_Comm_set_errhandler(SELF, MPI_ERRORS_RETURN);
    int failures = cmocka_run_group_tests(tests, nullptr, nullptr);
    MPI_Finalize();
    return failures;
}
