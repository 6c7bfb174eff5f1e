/* Random datatypes, the same on every rank. */
#include <stddef.h>

#include "tests/random/program.h"

enum { LAYOUT_COUNT = 24, WORD_BYTES = sizeof(uint32_t) };

static thread_local struct layout layouts[LAYOUT_COUNT];

/* Repeats `inner` copy_count times. `stride` is in units of inner->extent. */
static struct layout create_strided_layout(const struct layout *inner, int copy_count, int stride)
{
    struct layout layout = {.width = copy_count * inner->width};
    int span = (copy_count - 1) * (stride < 0 ? -stride : stride) + 1;
    int first = draw_common_int(2) + (stride < 0 ? span - 1 : 0), displacements[MAX_WIDTH] = {};
    for (int copy = 0; copy < copy_count; copy++)
        displacements[copy] = first + copy * stride;
    for (int i = 0; i < layout.width; i++)
        layout.offsets[i] = displacements[i / inner->width] * inner->extent +
                            get_word_offset(inner, i % inner->width);
    layout.extent = (span + 1) * inner->extent + draw_common_int(2);

    MPI_Datatype displaced_type, vector_type;
    if (draw_common_int(2)) {
        MPI_Type_create_indexed_block(copy_count, 1, displacements, inner->type, &displaced_type);
    } else {
        MPI_Type_vector(copy_count, 1, stride, inner->type, &vector_type);
        MPI_Aint start = (MPI_Aint)first * inner->extent * WORD_BYTES;
        MPI_Type_create_struct(1, (int[]){1}, &start, &vector_type, &displaced_type);
        MPI_Type_free(&vector_type);
    }
    MPI_Type_create_resized(displaced_type, 0, (MPI_Aint)layout.extent * WORD_BYTES, &layout.type);
    MPI_Type_free(&displaced_type);
    return layout;
}

static struct layout create_contiguous_layout(int width)
{
    struct layout layout = {.width = width, .extent = width, .offsets = {0, 1, 2, 3, 4, 5}};
    MPI_Type_contiguous(width, MPI_UINT32_T, &layout.type);
    return layout;
}

void create_layouts(void)
{
    layouts[0] = (struct layout){MPI_UINT32_T, 1, 1, {0}};
    for (int i = 1; i < LAYOUT_COUNT; i++) {
        const struct layout *inner = &layouts[draw_common_int(i)];
        if (inner->extent > 2 * inner->width)
            inner = layouts;
        int copy_count = 1 + draw_common_int(MAX_WIDTH / inner->width);
        layouts[i] = draw_common_int(4)
                         ? create_strided_layout(inner, copy_count,
                                                 (int[]){-2, -1, 1, 2}[draw_common_int(4)])
                         : create_contiguous_layout(copy_count);
        MPI_Type_commit(&layouts[i].type);
    }
}

void free_layouts(void)
{
    for (int i = 1; i < LAYOUT_COUNT; i++)
        MPI_Type_free(&layouts[i].type);
}

const struct layout *choose_layout(int word_count, int (*draw)(int bound))
{
    const struct layout *layout = &layouts[draw(LAYOUT_COUNT)];
    return draw(3) && word_count % layout->width == 0 ? layout : layouts;
}

const struct layout *find_layout(MPI_Datatype type)
{
    for (int i = 0; i < LAYOUT_COUNT; i++)
        if (layouts[i].type == type)
            return &layouts[i];
    check_condition(false, "the datatype passed to the reduction is not in `layouts`");
    return nullptr;
}
