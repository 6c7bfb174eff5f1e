/* Ranks write interleaved runs of a file with a random I/O call, then read a random rank's runs. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/random/program.h"

enum { MAX_WORDS = 40000, WORD_BYTES = sizeof(uint32_t) };

/* Sets a file view that contains only the runs of `rank`. */
static void set_interleaved_view(MPI_File file, int run_length, int rank, int rank_count)
{
    MPI_Datatype filetype;
    MPI_Type_create_subarray(2, (int[]){rank_count, run_length}, (int[]){1, run_length},
                             (int[]){rank, 0}, MPI_ORDER_C, MPI_UINT32_T, &filetype);
    MPI_Type_commit(&filetype);
    MPI_File_set_view(file, 0, MPI_UINT32_T, filetype, "native", MPI_INFO_NULL);
    MPI_Type_free(&filetype);
}

static void read_or_write_file(const struct team *team, MPI_File file, struct array *array,
                               bool is_write)
{
#define READ_OR_WRITE(prefix, suffix, ...)                                                         \
    (is_write ? MPI_File_##prefix##write##suffix(__VA_ARGS__)                                      \
              : MPI_File_##prefix##read##suffix(__VA_ARGS__))
    MPI_Request request = MPI_REQUEST_NULL;
    int variant = draw_common_int(6);
    if (variant == 0)
        READ_OR_WRITE(, , file, BUFFER_ARGS(*array), MPI_STATUS_IGNORE);
    else if (variant == 1)
        READ_OR_WRITE(, _at_all, file, 0, BUFFER_ARGS(*array), MPI_STATUS_IGNORE);
    else if (variant == 2)
        READ_OR_WRITE(i, _at, file, 0, BUFFER_ARGS(*array), &request);
    else if (variant == 3)
        READ_OR_WRITE(i, _all, file, BUFFER_ARGS(*array), &request);
    else if (variant == 4)
        READ_OR_WRITE(, _all_begin, file, BUFFER_ARGS(*array));
    else
        READ_OR_WRITE(, _at, file, 0, BUFFER_ARGS(*array), MPI_STATUS_IGNORE);
    if (draw_common_int(2))
        (draw_common_int(2) ? run_collective_step : run_message_step)(team);
    if (variant == 4)
        READ_OR_WRITE(, _all_end, file, array->memory, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    array_check(array);
}

static void check_file_contents(const char *name, int run_length, int word_count, int rank_count)
{
    FILE *file = fopen(name, "r");
    check_condition(file, "fopen failed on the written file");
    int index = 0;
    for (uint32_t word; fread(&word, WORD_BYTES, 1, file) == 1; index++)
        check_condition(word == generate_word(index / run_length % rank_count,
                                              index / run_length / rank_count * run_length +
                                                  index % run_length),
                        "a word of the file differs from generate_word");
    check_condition(index == word_count * rank_count,
                    "the file's length is not word_count * rank_count words");
    fclose(file);
}

void run_file_step(const struct team *team)
{
    char name[32];
    snprintf(name, sizeof name, "random.%08x.%d", generate_word(0, 0), team->members[0]);
    int run_length = 1 + draw_common_length(MAX_WORDS),
        word_count =
            run_length * draw_common_int(MAX_WORDS / run_length / (1 + draw_common_int(100)) + 2);
    struct array array = array_create(choose_layout(word_count, draw_local_int), word_count);
    array_fill(&array, 0, team->rank, word_count);
    MPI_File file;
    MPI_File_open(team->comm, name, MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    if (draw_common_int(4)) {
        MPI_File_set_atomicity(file, draw_common_int(4) == 0);
        set_interleaved_view(file, run_length, team->rank, team->size);
        read_or_write_file(team, file, &array, true);
    } else {
        run_length = word_count ? word_count : 1;
        MPI_File_write_ordered(file, BUFFER_ARGS(array), MPI_STATUS_IGNORE);
        array_check(&array);
    }
    MPI_File_close(&file);
    MPI_Barrier(team->comm);
    if (team->rank == 0)
        check_file_contents(name, run_length, word_count, team->size);

    int peer = draw_local_int(team->size);
    array = array_create(choose_layout(word_count, draw_local_int), word_count);
    array_expect(&array, 0, peer, word_count);
    MPI_File_open(team->comm, name, MPI_MODE_RDONLY | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL,
                  &file);
    set_interleaved_view(file, run_length, peer, team->size);
    read_or_write_file(team, file, &array, false);
    MPI_File_close(&file);
}
