/* A marker lists frames, innermost first, as "\1" { OFFSET " " MODULE "\t" } "\2". */
#include "shm/diagnostics/symbolize.h"

#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <link.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { OUTER_FRAMES = 2, STACK_FRAMES = 48, MAX_FRAMES = 256 };

/* Unlike /proc/self/exe, this link stays valid after the main thread exits. */
#define SELF_EXECUTABLE "/proc/thread-self/exe"

FILE *open_text_stream(char **text)
{
    static thread_local size_t unused_length;
    FILE *stream = open_memstream(text, &unused_length);
    if (!stream)
        die("out of memory");
    return stream;
}

/* Writing markers */

struct module_search {
    uintptr_t address;
    FILE *text;
};

static int write_frame_if_in_module(struct dl_phdr_info *module, size_t, void *argument)
{
    const struct module_search *search = argument;
    uintptr_t offset = search->address - module->dlpi_addr;
    for (int i = 0; i < module->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &module->dlpi_phdr[i];
        if (segment->p_type != PT_LOAD || offset - segment->p_vaddr >= segment->p_memsz)
            continue;
        char path[PATH_MAX] = "";
        bool found = *module->dlpi_name ? realpath(module->dlpi_name, path) != nullptr
                                        : readlink(SELF_EXECUTABLE, path, sizeof path - 1) > 0;
        if (found && !strpbrk(path, "\1\2\t\n"))
            fprintf(search->text, "%" PRIxPTR " %s\t", offset, path);
        return 1;
    }
    return 0;
}

static void write_frames_marker(FILE *text, const void *const *callers, int count)
{
    fputc('\1', text);
    /* Subtracts 1, since a return address may belong to the next source line. */
    for (int i = 0; i < count; i++)
        dl_iterate_phdr(write_frame_if_in_module,
                        &(struct module_search){(uintptr_t)callers[i] - 1, text});
    fputc('\2', text);
}

void write_location_marker(FILE *text, const void *caller)
{
    if (caller)
        write_frames_marker(text, &caller, 1);
}

void write_backtrace_marker(FILE *text, const void *caller)
{
    void *stack[STACK_FRAMES];
    int depth = backtrace(stack, STACK_FRAMES), index = 0;
    while (index < depth && stack[index] != caller)
        index++;
    if (index < depth)
        write_frames_marker(text, (const void *const *)stack + index,
                            (int)min(depth - index, 1 + OUTER_FRAMES));
    else
        write_location_marker(text, caller);
}

/* Resolving markers */

struct stack_frame {
    char *offset, *module;
    bool resolved;
    char *function, *line; /* as addr2line prints them, or null */
};

struct frame_table {
    struct stack_frame items[MAX_FRAMES];
    int count;
};

/* Parses the frame at *cursor and advances it. Null at the marker's end or if `frames` is full. */
static struct stack_frame *parse_next_frame(struct frame_table *frames, const char **cursor)
{
    const char *start = *cursor;
    size_t length = strcspn(start, "\t\2"), digits = strcspn(start, " \t\2");
    if (start[length] != '\t' || digits == length)
        return nullptr;
    *cursor += length + 1;
    char *offset = memcpy(allocate(length + 1, 1), start, length), *module = offset + digits + 1;
    offset[digits] = '\0';
    struct stack_frame *frame = frames->items, *end = frame + frames->count;
    while (frame < end &&
           (strcmp(frame->offset, offset) != 0 || strcmp(frame->module, module) != 0))
        frame++;
    if (frame == end && frames->count < MAX_FRAMES)
        frames->items[frames->count++] = (struct stack_frame){.offset = offset, .module = module};
    else
        free(offset);
    return frame < frames->items + MAX_FRAMES ? frame : nullptr;
}

/* Returns a copy of the next line, or null for "??", which is addr2line's unknown value. */
static char *parse_addr2line_line(char **cursor)
{
    char *line = strsep(cursor, "\n");
    if (!line || !*line || *line == '?' || strstr(line, ":?"))
        return nullptr;
    char *suffix = strstr(line, " (discriminator");
    if (suffix)
        *suffix = '\0';
    return duplicate_string(line);
}

/* The caller frees the result. fdopen would block while another thread blocks in fflush(NULL). */
static char *read_to_end(int fd)
{
    char *text, buffer[PAGE];
    FILE *out = open_text_stream(&text);
    for (ssize_t bytes; (bytes = TEMP_FAILURE_RETRY(read(fd, buffer, sizeof buffer))) > 0;)
        fwrite(buffer, 1, bytes, out);
    fclose(out);
    return text;
}

/* Runs addr2line once for all frames of `module`, since loading debug information is slow. */
static void resolve_module_frames(struct frame_table *frames, char *module)
{
    enum { FIXED_ARGUMENT_COUNT = 3 };
    char *arguments[FIXED_ARGUMENT_COUNT + MAX_FRAMES + 1] = {"addr2line", "-Cfe", module};
    struct stack_frame *queried[MAX_FRAMES];
    int count = 0, ends[2];
    for (struct stack_frame *frame = frames->items; frame < frames->items + frames->count;
         frame++) {
        if (strcmp(frame->module, module) != 0)
            continue;
        frame->resolved = true;
        arguments[FIXED_ARGUMENT_COUNT + count] = frame->offset;
        queried[count++] = frame;
    }
    if (pipe2(ends, O_CLOEXEC) != 0)
        return;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    /* An empty environment disables LD_PRELOAD and debuginfod queries. */
    pid_t child;
    bool started =
        posix_spawnp(&child, *arguments, &actions, nullptr, arguments, &(char *){0}) == 0;
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    char *output = read_to_end(ends[0]), *cursor = output;
    close(ends[0]);
    for (int i = 0; i < count; i++) {
        queried[i]->function = parse_addr2line_line(&cursor);
        queried[i]->line = parse_addr2line_line(&cursor);
    }
    free(output);
    if (started)
        waitpid(child, nullptr, 0);
}

/* Whether `frame` belongs to a PMPI profiler or to the Fortran bindings. */
static bool is_wrapper_frame(const struct stack_frame *frame)
{
    static const char *const prefixes[] = {"MPI_",    "PMPI_",    "f_MPI_",
                                           "f_PMPI_", "f08_MPI_", "f08_PMPI_"};
    for (int i = 0; frame->function && i < LENGTH(prefixes); i++)
        if (strncmp(frame->function, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    return frame->line && strstr(frame->line, "libmini_mpi/fortran/");
}

static void print_frame(FILE *out, const struct stack_frame *frame, const char *directory)
{
    size_t length = strlen(directory);
    if (frame->line && strncmp(frame->line, directory, length) == 0 && frame->line[length] == '/')
        fprintf(out, " at %s", frame->line + length + 1);
    else if (frame->line)
        fprintf(out, " at %s", frame->line);
    else if (frame->function)
        fprintf(out, " in %s (%s+0x%s)", frame->function, basename(frame->module), frame->offset);
    else
        fprintf(out, " at %s+0x%s", basename(frame->module), frame->offset);
}

static void print_marker(FILE *out, struct frame_table *frames, const char *marker,
                         const char *directory)
{
    for (struct stack_frame *frame; (frame = parse_next_frame(frames, &marker));) {
        if (!frame->resolved)
            resolve_module_frames(frames, frame->module);
        if (!is_wrapper_frame(frame)) {
            print_frame(out, frame, directory);
            return;
        }
    }
}

char *resolve_location_markers(const char *text)
{
    struct frame_table *frames = allocate(1, sizeof *frames);
    for (const char *marker = text; (marker = strchr(marker, '\1'));)
        for (marker++; parse_next_frame(frames, &marker);) {
        }
    char *resolved, *directory = getcwd(nullptr, 0);
    FILE *out = open_text_stream(&resolved);
    for (; *text; text++) {
        if (*text != '\1') {
            fputc(*text, out);
            continue;
        }
        print_marker(out, frames, text + 1, directory ? directory : "?");
        text += strcspn(text, "\2\n");
        text -= *text != '\2'; /* the marker was truncated */
    }
    fclose(out);
    for (int i = 0; i < frames->count; i++) {
        free(frames->items[i].offset);
        free(frames->items[i].function);
        free(frames->items[i].line);
    }
    free(frames);
    free(directory);
    return resolved;
}
