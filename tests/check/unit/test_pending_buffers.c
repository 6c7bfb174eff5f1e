/* The search for conflicting buffers, against per-byte counts. */
#include "libmini_mpi/check/buffer_overlap.h"
#include "libmini_mpi/check/pending_buffers.h"
#include "libmini_mpi/core/handle.h"
#include "mini_mpi_cmocka.h"

enum { MEMORY_BYTES = 8192, BUFFER_COUNT = 400, TYPE_COUNT = 24, STEP_COUNT = 60000 };

struct shape {
    int count, length, stride;
    struct datatype *type;
};

static char memory[MEMORY_BYTES];
static int use_counts[2][MEMORY_BYTES];

/* Adds `change` to the counts of the buffer's bytes. Returns whether one of them conflicts. */
static bool update_counts(const struct pending_buffer *buffer, const struct shape *shape,
                          int change)
{
    bool conflicts = false;
    for (int i = 0; i < shape->count * shape->length; i++) {
        int64_t offset = (char *)buffer->buffer.address - memory +
                         i / shape->length * shape->stride + i % shape->length;
        conflicts |= use_counts[BUFFER_WRITTEN][offset] ||
                     (buffer->use == BUFFER_WRITTEN && use_counts[BUFFER_READ][offset]);
        use_counts[buffer->use][offset] += change;
    }
    return conflicts;
}

static struct shape create_shape(int index, unsigned *seed)
{
    struct shape shape = {1 + index % 4, 1 + rand_r(seed) % (index % 8 ? 3 : 130),
                          130 + rand_r(seed) % 1500, nullptr};
    MPI_Datatype type;
    MPI_Type_vector(shape.count, shape.length, shape.stride, MPI_BYTE, &type);
    MPI_Type_commit(&type);
    shape.type = handle_find(OBJECT_DATATYPE, type);
    return shape;
}

static void test_conflicts_match_byte_counts(void **)
{
    static struct pending_buffer buffers[BUFFER_COUNT];
    static struct shape shapes[TYPE_COUNT];
    const struct shape *pending[BUFFER_COUNT] = {};
    unsigned seed = 1;
    int conflict_count = 0, indexed_count = 0;
    for (int i = 0; i < TYPE_COUNT; i++)
        shapes[i] = create_shape(i, &seed);
    for (int step = 0; step < STEP_COUNT; step++) {
        int index = rand_r(&seed) % BUFFER_COUNT;
        struct pending_buffer *buffer = &buffers[index];
        if (pending[index]) {
            indexed_count += buffer->indexed;
            pending_buffers_remove(buffer);
            update_counts(buffer, pending[index], -1);
            pending[index] = nullptr;
        }
        /* Every other phase only removes, so that the set shrinks and empties. */
        if (step / 3000 % 2)
            continue;
        const struct shape *shape = &shapes[rand_r(&seed) % TYPE_COUNT];
        char *address = memory + rand_r(&seed) % (MEMORY_BYTES - shape->type->extent);
        *buffer = (struct pending_buffer){
            .bounds = {.low = (intptr_t)address, .high = (intptr_t)address + shape->type->extent},
            .buffer = {address, 1, shape->type},
            .use = rand_r(&seed) % 2 ? BUFFER_READ : BUFFER_WRITTEN};
        const struct pending_buffer *other = pending_buffers_add(buffer);
        assert_int_equal(other != nullptr, update_counts(buffer, shape, other ? 0 : 1));
        if (other) {
            assert_non_null(pending[other - buffers]);
            assert_true(buffers_share_bytes(&other->buffer, &buffer->buffer));
            conflict_count++;
        } else {
            pending[index] = shape;
        }
    }
    assert_true(conflict_count > 1000 && indexed_count > 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {mini_mpi_unit_test(test_conflicts_match_byte_counts, 1)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
