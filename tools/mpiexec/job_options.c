#include "tools/mpiexec/job_options.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "include/mini_mpi.h"
#include "shm/job/settings.h"
#include "tools/mpiexec/hosts.h"
#include "tools/mpiexec/text_file.h"

void print_help(struct option_use)
{
    puts("Usage: mpiexec [OPTION]... PROGRAM [ARGUMENT]... [: [OPTION]... PROGRAM "
         "[ARGUMENT]...]...\n"
         "Runs an MPI job on this machine.\n");
    for (const struct option_spec *spec = option_table; spec->names; spec++) {
        int length = (int)strcspn(spec->names, " ");
        if (spec->help)
            printf("  %-26s %s\n",
                   format_text("%s%.*s %s", length > 1 ? "--" : "-", length, spec->names,
                               spec->values),
                   spec->help);
    }
    puts("\nEach of these is also a variable, as MINI_MPI_TIMEOUT is for --timeout:");
    for (const struct setting *setting = setting_table; setting->flag; setting++)
        printf(
            "  %-26s %s\n",
            format_text("--%s %s", setting->flag, setting->value_name ? setting->value_name : ""),
            setting->help);
    puts("\n`man mpiexec` lists the other options of Open MPI and MPICH.");
    exit(0);
}

void print_version(struct option_use)
{
    puts("mpiexec (mini_mpi) " MINI_MPI_VERSION);
    exit(0);
}

void report_pid(struct option_use option)
{
    FILE *file = strcmp(option.value, "-") == 0   ? stdout
                 : strcmp(option.value, "+") == 0 ? stderr
                                                  : fopen(option.value, "we");
    if (!file || fprintf(file, "%d\n", getpid()) < 0 || fflush(file) != 0)
        exit_with_error(STATUS_USAGE, "%s: cannot write %s: %s", option.flag, option.value,
                        strerror(errno));
    if (file != stdout && file != stderr)
        fclose(file);
}

void add_hosts(struct option_use option)
{
    command.next_app.host_slots += parse_host_list(option.flag, option.value);
}

void add_hostfile(struct option_use option)
{
    command.next_app.host_slots += read_hostfile(option.value);
}

void add_default_hostfile(struct option_use option)
{
    if (strcmp(option.value, "none") != 0)
        add_hostfile(option);
}

void set_stdin_rank(struct option_use option)
{
    command.stdin_rank = strcasecmp(option.value, "none") == 0 ? STDIN_NONE
                         : strcasecmp(option.value, "all") == 0
                             ? STDIN_ALL
                             : parse_number(option.flag, option.value, 0);
}

void set_universe_size(struct option_use option)
{
    bool is_default = is_word_in_list(option.value, "system infinite", strncasecmp);
    apply_named_option("universe-size", option.flag, is_default ? "0" : option.value);
}

void set_xterm_ranks(struct option_use option)
{
    command.xterm_holds = strchr(option.value, '!');
    const char *list = strsep(&option.value, "!");
    command.xterm_ranks =
        parse_number_list(option.flag, strcmp(list, "-1") == 0 ? "all" : list, JOB_MAX_RANKS);
}

static int parse_signal(const char *flag, const char *text)
{
    const char *name = text + (strncasecmp(text, "SIG", 3) == 0 ? 3 : 0);
    for (int number = 1; sigabbrev_np(number); number++)
        if (number != SIGKILL && number != SIGSTOP &&
            (strcasecmp(name, sigabbrev_np(number)) == 0 ||
             strcmp(text, format_text("%d", number)) == 0))
            return number;
    exit_with_error(STATUS_USAGE, "%s is \"%s\", but must name a signal that can be caught", flag,
                    text);
}

void add_forwarded_signals(struct option_use option)
{
    if (strcasecmp(option.value, "none") == 0) {
        sigemptyset(&command.extra_signals);
        return;
    }
    for (const char *name; (name = strsep(&option.value, ","));)
        sigaddset(&command.extra_signals, parse_signal(option.flag, name));
}

/* Converts Open MPI's further spellings of a boolean to those that set_switch accepts. */
static char *normalize_mca_boolean(char *value)
{
    char *end;
    long number = strtol(value, &end, 0);
    if (!*end)
        return number ? "1" : "0";
    if (is_word_in_list(value, "t y enabled", strncasecmp))
        return "1";
    return is_word_in_list(value, "f n disabled", strncasecmp) ? "0" : value;
}

void set_mca_parameter(struct option_use option)
{
    putenv(format_text("OMPI_MCA_%s", option.value));
    const char *key = strsep(&option.value, "=");
    string_vector_append(&command.exported_names, format_text("OMPI_MCA_%s", key));
    const struct option_spec *spec = find_option(mca_parameters, key);
    /* An empty value keeps the default. */
    if (!spec || !*option.value)
        return;
    char *value =
        strcmp(spec->values, "BOOLEAN") == 0 ? normalize_mca_boolean(option.value) : option.value;
    spec->apply((struct option_use){format_text("%s %s", option.flag, key), value, spec->field});
}

static void parse_parameter_line(const struct text_line *line)
{
    char **words = line->words.items;
    while (*words && **words == '-')
        parse_option(format_text("%s: ", line->location), &words);
    if (!*words)
        return;
    /* The blanks around the first "=" are not part of the key or the value. */
    char *assignment = *words++;
    for (; *words; words++) {
        const char *equals = strchr(assignment, '=');
        bool is_at_equals = equals ? !equals[1] : **words == '=';
        assignment = format_text("%s%s%s", assignment, is_at_equals ? "" : " ", *words);
    }
    if (assignment[strcspn(assignment, "= ")] != '=')
        exit_with_error(STATUS_USAGE, "%s: cannot read \"%.200s\"; a line is `key = value`",
                        line->location, assignment);
    apply_named_option("mca", format_text("%s:", line->location), assignment);
}

void read_parameter_files(struct option_use option)
{
    static bool is_reading;
    if (is_reading)
        exit_with_error(STATUS_USAGE, "%s: a parameter file cannot name another", option.flag);
    is_reading = true;
    for (const char *path; (path = strsep(&option.value, ","));)
        for (const struct text_line *line = read_text_file("parameter file", path, SYNTAX_COMMANDS);
             line->location; line++)
            parse_parameter_line(line);
    is_reading = false;
}
