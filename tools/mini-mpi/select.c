/* Resolves the positional arguments to built-in algorithms and plug-ins. */
#include <unistd.h>

#include "tools/mini-mpi/command.h"
#include "tools/mini-mpi/simulate/plugin.h"

static void append_algorithm(struct command *command, const struct algorithm *algorithm,
                             const char *error_message)
{
    if (!algorithm)
        exit_with_error(STATUS_USAGE, "%s", error_message);
    command->algorithms =
        reallocate(command->algorithms, command->algorithm_count + 1, sizeof *command->algorithms);
    command->algorithms[command->algorithm_count++] = algorithm;
}

/* Appends the built-in algorithms for `kind`, or all of them for COLLECTIVE_KIND_COUNT. */
static void append_catalogue(struct command *command, enum collective_kind kind)
{
    for (const struct algorithm *const *entry = algorithm_catalogue; *entry; entry++)
        if (kind == COLLECTIVE_KIND_COUNT || algorithm_get_kind(*entry) == kind)
            append_algorithm(command, *entry, "");
}

void select_algorithms(struct command *command, char **arguments, int count)
{
    struct string_vector tokens = {};
    for (int i = 0; i < count; i++) {
        char *equals = strchr(arguments[i], '=');
        string_vector_append(&tokens, arguments[i]);
        if (equals && access(arguments[i], F_OK) != 0) {
            *equals = '\0';
            string_vector_append(&tokens, equals + 1);
        }
    }

    char error_message[ERROR_MESSAGE_BYTES];
    enum collective_kind kind = COLLECTIVE_KIND_COUNT, parsed_kind;
    for (int i = 0; tokens.items && tokens.items[i]; i++) {
        const char *token = tokens.items[i], *next = tokens.items[i + 1];
        if (algorithm_is_path(token)) {
            append_algorithm(command, load_plugin(token, error_message), error_message);
        } else if (collective_parse(token, &parsed_kind, error_message, sizeof error_message)) {
            kind = parsed_kind;
            if (!next || algorithm_is_path(next) ||
                collective_parse(next, &parsed_kind, error_message, sizeof error_message))
                append_catalogue(command, kind);
        } else if (strcmp(token, "shared") == 0) {
            exit_with_error(STATUS_USAGE,
                            "`shared`, the default, sends no messages and so has no schedule; "
                            "compare always times it");
        } else {
            append_algorithm(command,
                             kind < COLLECTIVE_KIND_COUNT
                                 ? algorithm_parse(kind, token, error_message, sizeof error_message)
                                 : nullptr,
                             error_message);
        }
    }
    if (count == 0)
        append_catalogue(command, COLLECTIVE_KIND_COUNT);
}
