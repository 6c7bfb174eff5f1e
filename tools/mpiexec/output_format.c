#include "tools/mpiexec/output_format.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static char hostname[HOST_NAME_MAX + 1];
static int64_t start_time_ns;
static int rank_digit_count; /* in Open MPI's file names */

void set_output_directory(struct option_use option)
{
    for (char *end = option.value + strlen(option.value); --end > option.value;) {
        if (!strchr(":,", *end))
            continue;
        if (strcasecmp(end + 1, "nocopy") == 0)
            command.no_copy = true;
        else if (strcasecmp(end + 1, "nojobid") == 0)
            command.no_job_id = true;
        else
            break;
        *end = '\0';
    }
    command.output_directory = option.value;
}

static const char *get_stream_name(int fd)
{
    return fd == STDOUT_FILENO ? "stdout" : "stderr";
}

/* Substitutes MPICH's placeholders. Any other "%" is text. */
static void print_pattern(FILE *out, const char *pattern, int rank)
{
    for (; *pattern; pattern++) {
        if (*pattern != '%' || !pattern[1] || !strchr("rgpht%", pattern[1])) {
            fputc(*pattern, out);
            continue;
        }
        switch (*++pattern) {
        case 'r':
            fprintf(out, "%d", rank);
            break;
        case 'h':
            fputs(hostname, out);
            break;
        case 't':
            fprintf(out, "%.6f", (double)(get_time_ns() - start_time_ns) * 1e-9);
            break;
        case '%':
            fputc('%', out);
            break;
        default: /* there is one process group and one proxy */
            fputc('0', out);
        }
    }
}

static void print_timestamp(FILE *out)
{
    char text[64];
    struct tm local_time;
    strftime(text, sizeof text, "%a %b %e %T %Y",
             localtime_r(&(time_t){time(nullptr)}, &local_time));
    fputs(text, out);
}

static void format_prefixed_line(FILE *out, const struct output_source *source, const char *bytes,
                                 size_t length, bool starts_line)
{
    if (starts_line && command.timestamp_output) {
        fputc('[', out);
        print_timestamp(out);
        fputc(']', out);
    }
    if (starts_line && (command.tag_output || command.tag_detailed))
        fprintf(out, "[1,%d]", source->rank);
    if (starts_line && command.tag_detailed)
        fprintf(out, "[%s:%d]", hostname, source->pid);
    if (starts_line && (command.timestamp_output || command.tag_output || command.tag_detailed))
        fprintf(out, "<%s>: ", get_stream_name(source->fd));
    if (starts_line && command.prefix_pattern)
        print_pattern(out, command.prefix_pattern, source->rank);
    fwrite(bytes, 1, length, out);
}

/* One element per line, or per part of a line. */
static void format_xml_line(FILE *out, const struct output_source *source, const char *bytes,
                            size_t length, bool)
{
    fprintf(out, "<%s rank=\"%d\"", get_stream_name(source->fd), source->rank);
    if (command.timestamp_output) {
        fputs(" timestamp=\"", out);
        print_timestamp(out);
        fputc('"', out);
    }
    fputc('>', out);
    for (size_t i = 0; i < length; i++)
        if ((unsigned char)bytes[i] < ' ' || strchr("<>&", bytes[i]))
            fprintf(out, "&#%03d;", bytes[i]);
        else
            fputc(bytes[i], out);
    fprintf(out, "</%s>%s", get_stream_name(source->fd), bytes[length - 1] == '\n' ? "\n" : "");
}

static char *expand_file_pattern(const char *pattern, int rank)
{
    char *path;
    size_t length;
    FILE *out = open_memstream(&path, &length);
    if (!out)
        die("out of memory");
    print_pattern(out, pattern, rank);
    fclose(out);
    return path;
}

/* Also creates the missing directories. */
static int create_output_file(char *path)
{
    for (char *slash = path; *slash && (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0777);
    }
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOCTTY, 0666);
    if (fd < 0)
        exit_with_error(STATUS_USAGE, "cannot create the output file %s: %s%s", path,
                        strerror(errno), get_ulimit_hint(errno));
    return fd;
}

/* Open MPI's files get a copy of the output; MPICH's files and --xml-file divert it. */
static struct output_route open_route(int rank, int fd)
{
    if (command.output_rank >= 0 && rank != command.output_rank)
        return (struct output_route){.file_fd = -1};
    const char *pattern = command.file_patterns[fd - STDOUT_FILENO];
    if (pattern || command.xml_file)
        return (struct output_route){
            .file_fd = create_output_file(pattern ? expand_file_pattern(pattern, rank)
                                                  : duplicate_string(command.xml_file))};
    char *path = nullptr;
    if (command.output_directory)
        path =
            format_text("%s/%srank.%0*d/%s", command.output_directory,
                        command.no_job_id ? "" : "1/", rank_digit_count, rank, get_stream_name(fd));
    else if (command.output_file_prefix)
        path = format_text("%s.%0*d.%s", command.output_file_prefix, rank_digit_count, rank,
                           fd == STDOUT_FILENO ? "out" : "err");
    return (struct output_route){.forward = !path || !command.no_copy,
                                 .file_fd = path ? create_output_file(path) : -1};
}

struct output_config make_output_config(int rank_count)
{
    struct output_config config = command.output;
    bool is_xml = command.xml_output || command.xml_file;
    bool names_stream = command.tag_output || command.tag_detailed || command.timestamp_output;
    bool has_files = command.file_patterns[0] || command.file_patterns[1] || command.xml_file ||
                     command.output_directory || command.output_file_prefix;
    if (command.output_directory && !*command.output_directory)
        exit_with_error(STATUS_USAGE, "the name of the output directory is empty");
    config.use_terminals = !is_xml;
    config.separate_streams = is_xml || names_stream || has_files;
    if (is_xml || names_stream || command.prefix_pattern)
        config.format_line = is_xml ? format_xml_line : format_prefixed_line;
    if (has_files || command.output_rank >= 0)
        config.open_route = open_route;
    if (config.format_line || config.open_route) {
        gethostname(hostname, sizeof hostname);
        start_time_ns = get_time_ns();
        rank_digit_count = snprintf(nullptr, 0, "%d", rank_count);
    }
    return config;
}
