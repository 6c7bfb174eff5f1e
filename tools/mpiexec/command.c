/* Divides the command line, or the lines of an application file, into options and programs. */
#include "tools/mpiexec/command.h"

#include <string.h>

#include "tools/mpiexec/environment.h"
#include "tools/mpiexec/options.h"
#include "tools/mpiexec/text_file.h"

struct command_line command;

static bool is_option(const char *word)
{
    return word && *word == '-' && strcmp(word, "--") != 0;
}

static bool is_seed_option(const char *option)
{
    const char *name = option + strspn(option, "-");
    return strncmp(name, "explore", strlen("explore")) == 0 ||
           strncmp(name, "shuffle", strlen("shuffle")) == 0;
}

/* Consumes a program and its arguments, up to ":". Returns false if there is none. */
static bool parse_program(char ***words)
{
    if (**words && strcmp(**words, "--") == 0)
        ++*words;
    while (**words && strcmp(**words, ":") != 0)
        string_vector_append(&command.next_app.arguments, *(*words)++);
    return command.next_app.arguments.count > 0;
}

/* Appends next_app to the apps, and starts another with a copy of `defaults`. */
static void finish_app(const struct app_context *defaults)
{
    command.apps = reallocate(command.apps, command.app_count + 1, sizeof *command.apps);
    command.apps[command.app_count++] = command.next_app;
    command.next_app = *defaults;
    command.next_app.environment = (struct string_vector){};
    for (int i = 0; i < defaults->environment.count; i++)
        string_vector_append(&command.next_app.environment, defaults->environment.items[i]);
    command.exports_are_global = false;
}

/* A line is a command line. If it has only options, they apply to the next program. */
static void read_app_file(const char *path)
{
    struct app_context defaults = command.next_app;
    finish_app(&defaults);
    int first_index = --command.app_count;
    const char *pending_location = nullptr;
    for (const struct text_line *line = read_text_file("application file", path, SYNTAX_COMMANDS);
         line->location; line++)
        for (char **words = line->words.items; *words; words += *words != nullptr) {
            for (; is_option(*words); pending_location = line->location)
                parse_option(format_text("%s: ", line->location), &words);
            if (command.app_file)
                exit_with_error(STATUS_USAGE, "%s: an application file cannot name another",
                                line->location);
            if (parse_program(&words)) {
                finish_app(&defaults);
                pending_location = nullptr;
            }
        }
    if (pending_location)
        exit_with_error(STATUS_USAGE, "%s: no program follows the options", pending_location);
    if (command.app_count == first_index)
        exit_with_error(STATUS_USAGE, "the application file %s names no program", path);
}

void parse_command_line(char **argv)
{
    command.exports_are_global = true;
    command.output_rank = -1;
    char **copied = argv + 1;
    do {
        argv++;
        while (is_option(*argv)) {
            char **option = argv;
            parse_option("", &argv);
            if (!is_seed_option(*option))
                continue;
            while (copied < option)
                string_vector_append(&command.replay_arguments, *copied++);
            copied = argv;
        }
        const char *app_file = command.app_file;
        command.app_file = nullptr;
        bool has_program = parse_program(&argv);
        if (app_file && has_program)
            exit_with_error(STATUS_USAGE,
                            "both the application file %s and the program %s are given", app_file,
                            command.next_app.arguments.items[0]);
        if (!app_file && !has_program)
            exit_with_error(STATUS_USAGE,
                            "no program to run%s; try `mpiexec -n 4 ./program` or `mpiexec --help`",
                            command.app_count > 0 ? " after \":\"" : "");
        if (app_file)
            read_app_file(app_file);
        else
            finish_app(&(struct app_context){});
    } while (*argv);
    while (*copied)
        string_vector_append(&command.replay_arguments, *copied++);
    export_mca_variable_list();
}
