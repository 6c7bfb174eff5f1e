/* Random nested datatypes, each with its explicit type map as the standard defines it. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "mpi.h"
#include "shm/base/base.h"

enum { MAX_BLOCKS = 40 };

/* A constructor's arguments, as MPI_Type_get_contents returns them. */
struct constructor_arguments {
    int combiner, int_count, address_count, type_count;
    int ints[1 + 2 * MAX_BLOCKS];
    MPI_Aint addresses[MAX_BLOCKS];
    MPI_Datatype types[MAX_BLOCKS];
};

struct type_map_entry {
    int64_t displacement;
    int size; /* also the alignment; unique among the basic types used here */
};

struct type_map {
    MPI_Datatype type;
    struct type_map_entry *entries;
    int count, capacity;
    bool has_markers;
    int64_t lb, ub, true_lb, true_ub, size;
    int64_t padded_ub; /* the highest ub of the old types' copies */
};

static uint64_t random_state;

static int draw_int(int low, int high)
{
    random_state = random_state * 6364136223846793005u + 1442695040888963407u;
    return low + (int)((random_state >> 33) % (high - low + 1));
}

static void add_entry(struct type_map *map, int64_t displacement, int size)
{
    if (map->count == map->capacity) {
        map->capacity = 2 * map->capacity + 4;
        map->entries = reallocate(map->entries, map->capacity, sizeof *map->entries);
    }
    map->entries[map->count++] = (struct type_map_entry){displacement, size};
}

static int64_t get_extent(const struct type_map *map)
{
    return map->ub - map->lb;
}

static void set_markers(struct type_map *map, int64_t lb, int64_t ub)
{
    map->has_markers = true;
    map->lb = lb;
    map->ub = ub;
}

static void add_block(struct type_map *map, const struct type_map *old, int64_t displacement,
                      int length)
{
    for (int copy = 0; copy < length; copy++, displacement += get_extent(old)) {
        if (old->count)
            map->padded_ub =
                map->count ? max(map->padded_ub, displacement + old->ub) : displacement + old->ub;
        for (int i = 0; i < old->count; i++)
            add_entry(map, displacement + old->entries[i].displacement, old->entries[i].size);
        if (old->has_markers)
            set_markers(
                map,
                map->has_markers ? min(map->lb, displacement + old->lb) : displacement + old->lb,
                map->has_markers ? max(map->ub, displacement + old->ub) : displacement + old->ub);
    }
}

static void compute_bounds(struct type_map *map)
{
    int64_t alignment = 1;
    for (int i = 0; i < map->count; i++) {
        struct type_map_entry entry = map->entries[i];
        map->true_lb = i ? min(map->true_lb, entry.displacement) : entry.displacement;
        map->true_ub = i ? max(map->true_ub, entry.displacement + entry.size)
                         : entry.displacement + entry.size;
        map->size += entry.size;
        alignment = max(alignment, entry.size);
    }
    if (!map->has_markers) {
        map->lb = map->true_lb;
        map->ub = map->lb + round_up(max(map->true_ub, map->padded_ub) - map->lb, alignment);
    }
}

static struct type_map draw_predefined_type(void)
{
    const struct {
        MPI_Datatype type;
        int size, index_offset;
    } choices[] = {{MPI_CHAR, 1, 0},       {MPI_SHORT, 2, 0},      {MPI_INT, 4, 0},
                   {MPI_DOUBLE, 8, 0},     {MPI_INTEGER16, 16, 0}, {MPI_SHORT_INT, 2, 4},
                   {MPI_DOUBLE_INT, 8, 8}, {MPI_2INT, 4, 4}};
    int choice = draw_int(0, draw_int(3, LENGTH(choices) - 1));
    struct type_map map = {.type = choices[choice].type};
    add_entry(&map, 0, choices[choice].size);
    if (choices[choice].index_offset)
        add_entry(&map, choices[choice].index_offset, sizeof(int));
    compute_bounds(&map);
    return map;
}

static void free_map(struct type_map *map)
{
    int ints, addresses, types, combiner;
    MPI_Type_get_envelope(map->type, &ints, &addresses, &types, &combiner);
    if (combiner != MPI_COMBINER_NAMED)
        MPI_Type_free(&map->type);
    free(map->entries);
}

static int *add_ints(struct constructor_arguments *arguments, int count)
{
    arguments->int_count += count;
    return &arguments->ints[arguments->int_count - count];
}

static int add_int(struct constructor_arguments *arguments, int value)
{
    return *add_ints(arguments, 1) = value;
}

static MPI_Aint add_address(struct constructor_arguments *arguments, MPI_Aint value)
{
    return arguments->addresses[arguments->address_count++] = value;
}

/* `max_count` limits the number of blocks, so that type maps stay small. */
static void make_vector(struct type_map *map, struct constructor_arguments *arguments,
                        const struct type_map *old, int max_count)
{
    int count = add_int(arguments, draw_int(0, max_count)),
        length = add_int(arguments, draw_int(0, 12) ? draw_int(1, 3) : draw_int(0, 9));
    int64_t stride;
    if (arguments->combiner == MPI_COMBINER_VECTOR) {
        stride = add_int(arguments, draw_int(-4, 7)) * get_extent(old);
        MPI_Type_vector(count, length, arguments->ints[2], old->type, &map->type);
    } else {
        stride = add_address(arguments, draw_int(-40, 90));
        MPI_Type_create_hvector(count, length, stride, old->type, &map->type);
    }
    for (int i = 0; i < count; i++)
        add_block(map, old, i * stride, length);
}

/* `style` selects random displacements, a constant stride, or small random gaps. */
static void make_indexed_map(struct type_map *map, struct constructor_arguments *arguments,
                             const struct type_map *old_maps, int old_count, int max_count)
{
    int combiner = arguments->combiner, count = add_int(arguments, draw_int(0, max_count)),
        style = draw_int(0, 3);
    bool in_bytes = combiner != MPI_COMBINER_INDEXED && combiner != MPI_COMBINER_INDEXED_BLOCK;
    bool one_length =
        combiner == MPI_COMBINER_INDEXED_BLOCK || combiner == MPI_COMBINER_HINDEXED_BLOCK;
    int *lengths = add_ints(arguments, one_length ? 1 : count),
        *indices = add_ints(arguments, in_bytes ? 0 : count);
    int max_length = draw_int(0, 4) ? 3 : 12;
    int64_t next = draw_int(-3, 3);
    lengths[0] = draw_int(0, max_length);
    if (combiner == MPI_COMBINER_STRUCT)
        arguments->type_count = count;
    for (int i = 0; i < count; i++) {
        const struct type_map *old = &old_maps[draw_int(0, old_count - 1)];
        int length = one_length ? lengths[0]
                                : (lengths[i] = style == 1 ? lengths[0] : draw_int(0, max_length));
        int64_t displacement = style == 0 ? draw_int(-60, 60) : next;
        next = displacement + length * (in_bytes ? get_extent(old) : 1) +
               (style == 1 ? 2 : draw_int(0, 2));
        arguments->types[i] = old->type;
        add_block(map, old,
                  in_bytes ? add_address(arguments, displacement)
                           : (indices[i] = displacement) * get_extent(old),
                  length);
    }
    if (combiner == MPI_COMBINER_INDEXED)
        MPI_Type_indexed(count, lengths, indices, old_maps->type, &map->type);
    else if (combiner == MPI_COMBINER_HINDEXED)
        MPI_Type_create_hindexed(count, lengths, arguments->addresses, old_maps->type, &map->type);
    else if (combiner == MPI_COMBINER_INDEXED_BLOCK)
        MPI_Type_create_indexed_block(count, lengths[0], indices, old_maps->type, &map->type);
    else if (combiner == MPI_COMBINER_HINDEXED_BLOCK)
        MPI_Type_create_hindexed_block(count, lengths[0], arguments->addresses, old_maps->type,
                                       &map->type);
    else
        MPI_Type_create_struct(count, lengths, arguments->addresses, arguments->types, &map->type);
}

enum { MAX_DIMENSIONS = 3, MAX_DIMENSION_SIZE = 9 };

/* Adds the array elements whose index is `selected` in every dimension. */
static void add_selection(struct type_map *map, const struct type_map *old, int ndims,
                          const int *sizes, int order, bool selected[][MAX_DIMENSION_SIZE])
{
    int total = 1;
    for (int d = 0; d < ndims; d++)
        total *= sizes[d];
    for (int element = 0; element < total; element++) {
        bool inside = true;
        for (int i = 0, rest = element; i < ndims; i++) {
            int d = order == MPI_ORDER_FORTRAN ? i : ndims - 1 - i;
            inside &= selected[d][rest % sizes[d]];
            rest /= sizes[d];
        }
        add_block(map, old, element * get_extent(old), inside);
    }
    set_markers(map, 0, total * get_extent(old));
}

static void make_subarray(struct type_map *map, struct constructor_arguments *arguments,
                          const struct type_map *old, int max_count)
{
    int ndims = add_int(arguments, draw_int(1, MAX_DIMENSIONS));
    int *sizes = add_ints(arguments, ndims), *subsizes = add_ints(arguments, ndims),
        *starts = add_ints(arguments, ndims);
    int order = add_int(arguments, draw_int(0, 1) ? MPI_ORDER_C : MPI_ORDER_FORTRAN);
    bool selected[MAX_DIMENSIONS][MAX_DIMENSION_SIZE] = {};
    for (int d = 0; d < ndims; d++) {
        sizes[d] = draw_int(1, min(max_count, MAX_DIMENSION_SIZE));
        subsizes[d] = draw_int(draw_int(0, 20) > 0, sizes[d]);
        starts[d] = draw_int(0, sizes[d] - subsizes[d]);
        memset(&selected[d][starts[d]], true, subsizes[d]);
    }
    add_selection(map, old, ndims, sizes, order, selected);
    MPI_Type_create_subarray(ndims, sizes, subsizes, starts, order, old->type, &map->type);
}

static void make_darray(struct type_map *map, struct constructor_arguments *arguments,
                        const struct type_map *old, int max_count)
{
    int *size = add_ints(arguments, 1), *rank = add_ints(arguments, 1),
        ndims = add_int(arguments, draw_int(1, MAX_DIMENSIONS));
    int *sizes = add_ints(arguments, ndims), *distribs = add_ints(arguments, ndims);
    int *dargs = add_ints(arguments, ndims), *grid = add_ints(arguments, ndims);
    int order = add_int(arguments, draw_int(0, 1) ? MPI_ORDER_C : MPI_ORDER_FORTRAN);
    bool selected[MAX_DIMENSIONS][MAX_DIMENSION_SIZE] = {};
    *size = 1;
    for (int d = 0; d < ndims; d++) {
        sizes[d] = draw_int(1, min(max_count, MAX_DIMENSION_SIZE));
        distribs[d] = draw_int(MPI_DISTRIBUTE_NONE, MPI_DISTRIBUTE_CYCLIC);
        grid[d] = distribs[d] == MPI_DISTRIBUTE_NONE ? 1 : draw_int(1, 3);
        int default_length =
            distribs[d] == MPI_DISTRIBUTE_CYCLIC ? 1 : divide_up(sizes[d], grid[d]);
        int length = default_length + draw_int(0, 2), coordinate = draw_int(0, grid[d] - 1);
        dargs[d] = length == default_length ? MPI_DISTRIBUTE_DFLT_DARG : length;
        for (int i = 0; i < sizes[d]; i++)
            selected[d][i] = i / length % grid[d] == coordinate;
        *size *= grid[d];
        *rank = *rank * grid[d] + coordinate;
    }
    add_selection(map, old, ndims, sizes, order, selected);
    MPI_Type_create_darray(*size, *rank, ndims, sizes, distribs, dargs, grid, order, old->type,
                           &map->type);
}

static void assert_decoded_arguments(MPI_Datatype type,
                                     const struct constructor_arguments *arguments)
{
    struct constructor_arguments actual;
    MPI_Type_get_envelope(type, &actual.int_count, &actual.address_count, &actual.type_count,
                          &actual.combiner);
    assert_int_equal(actual.combiner, arguments->combiner);
    assert_int_equal(actual.int_count, arguments->int_count);
    assert_int_equal(actual.address_count, arguments->address_count);
    assert_int_equal(actual.type_count, arguments->type_count);
    MPI_Type_get_contents(type, actual.int_count, actual.address_count, actual.type_count,
                          actual.ints, actual.addresses, actual.types);
    assert_memory_equal(actual.ints, arguments->ints, actual.int_count * sizeof *actual.ints);
    assert_memory_equal(actual.addresses, arguments->addresses,
                        actual.address_count * sizeof *actual.addresses);
    for (int i = 0; i < actual.type_count; i++) {
        assert_ptr_equal(actual.types[i], arguments->types[i]);
        free_map(&(struct type_map){.type = actual.types[i]});
    }
}

/* The old types are already freed on return, and only some of them were committed. */
static struct type_map make_random_type(int depth)
{
    if (depth == 0)
        return draw_predefined_type();
    struct constructor_arguments arguments = {
        .combiner = draw_int(MPI_COMBINER_DUP, MPI_COMBINER_DARRAY + 2), .type_count = 1};
    if (arguments.combiner > MPI_COMBINER_DARRAY)
        arguments.combiner = draw_int(0, 1) ? MPI_COMBINER_RESIZED : MPI_COMBINER_STRUCT;
    struct type_map map = {}, old_maps[3];
    int old_count = arguments.combiner == MPI_COMBINER_STRUCT ? LENGTH(old_maps) : 1, largest = 0;
    for (int i = 0; i < old_count; i++) {
        old_maps[i] = make_random_type(i ? draw_int(0, depth - 1) : depth - 1);
        largest = max(largest, old_maps[i].count);
    }
    int max_count = largest > 200 ? 2 : largest > 20 || draw_int(0, 1) ? 5 : MAX_BLOCKS;
    arguments.types[0] = old_maps->type;

    if (arguments.combiner == MPI_COMBINER_DUP) {
        add_block(&map, old_maps, 0, 1);
        MPI_Type_dup(old_maps->type, &map.type);
    } else if (arguments.combiner == MPI_COMBINER_CONTIGUOUS) {
        add_block(&map, old_maps, 0, add_int(&arguments, draw_int(0, max_count)));
        MPI_Type_contiguous(arguments.ints[0], old_maps->type, &map.type);
    } else if (arguments.combiner == MPI_COMBINER_RESIZED) {
        MPI_Aint lb = add_address(&arguments, draw_int(-9, 9));
        MPI_Aint extent = add_address(
            &arguments, draw_int(0, 1) ? draw_int(-20, 40)
                                       : old_maps->true_ub - old_maps->true_lb + draw_int(0, 5));
        add_block(&map, old_maps, 0, 1);
        set_markers(&map, lb, lb + extent);
        MPI_Type_create_resized(old_maps->type, lb, extent, &map.type);
    } else if (arguments.combiner == MPI_COMBINER_VECTOR ||
               arguments.combiner == MPI_COMBINER_HVECTOR) {
        make_vector(&map, &arguments, old_maps, max_count);
    } else if (arguments.combiner == MPI_COMBINER_SUBARRAY) {
        make_subarray(&map, &arguments, old_maps, max_count);
    } else if (arguments.combiner == MPI_COMBINER_DARRAY) {
        make_darray(&map, &arguments, old_maps, max_count);
    } else {
        make_indexed_map(&map, &arguments, old_maps, old_count, max_count);
    }
    compute_bounds(&map);
    assert_decoded_arguments(map.type, &arguments);
    for (int i = 0; i < old_count; i++)
        free_map(&old_maps[i]);
    if (draw_int(0, 1))
        MPI_Type_commit(&map.type);
    return map;
}
