/*
 * mpicc, mpicxx and mpifort: run the compiler with the flags that find mini_mpi. Built once per
 * language, with the macros below defined by mk/tools.mk.
 */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "include/mini_mpi.h"
#include "tools/common/tool.h"

#ifndef COMPILER
#define COMPILER "cc"
#define COMPILER_VARIABLE "CC"
#define COMPILER_FLAG "-cc="
#define PRIVATE_LIBRARIES ""
#endif

#ifndef LANGUAGE_FLAGS
#define LANGUAGE_FLAGS ""
#define LANGUAGE_LIBRARY ""
#endif

/* The parts of a command line. */
enum {
    PROGRAM = 1,
    COMPILE = 2,
    ARGUMENTS = 4,
    LINK = 8,
    INCLUDE_DIRECTORY = 16,
    LIBRARY_DIRECTORY = 32,
    LIBRARY_NAME = 64,
    VERSION = 128,
    COMMAND = PROGRAM | COMPILE | ARGUMENTS | LINK,
};

/* The options of Open MPI's and MPICH's wrappers that print those parts, after 1 or 2 dashes. */
static const struct {
    const char *name;
    int parts;
} query_options[] = {
    {"show", COMMAND},
    {"showme", COMMAND},
    {"showme:command", PROGRAM},
    {"showme:compile", COMPILE},
    {"showme:link", LINK},
    {"showme:incdirs", INCLUDE_DIRECTORY},
    {"showme:libdirs", LIBRARY_DIRECTORY},
    {"showme:libs", LIBRARY_NAME},
    {"showme:version", VERSION},
    {"compile-info", COMMAND & ~LINK},
    {"compile_info", COMMAND & ~LINK},
    {"link-info", COMMAND},
    {"link_info", COMMAND},
    {"show-compile-info", COMPILE},
    {"show-link-info", LINK},
};

static int parse_query_option(const char *argument)
{
    if (argument[0] != '-')
        return 0;
    const char *name = argument + (argument[1] == '-' ? 2 : 1);
    for (int i = 0; i < LENGTH(query_options); i++)
        if (strcmp(name, query_options[i].name) == 0)
            return query_options[i].parts;
    if (strncmp(name, "showme:", strlen("showme:")) == 0)
        exit_with_error(
            2,
            "unknown option %s; after showme: comes command, compile, link, incdirs, libdirs, "
            "libs or version",
            argument);
    return 0;
}

static bool has_any_flag(const struct string_vector *arguments, const char *const *flags)
{
    for (; *flags; flags++)
        for (int i = 0; i < arguments->count; i++)
            if (strcmp(arguments->items[i], *flags) == 0)
                return true;
    return false;
}

/* The Fortran bindings take 4-byte INTEGERs, and a module cannot check its user's default kind. */
static void check_integer_size_flags(const struct string_vector *command)
{
    const char *flag = nullptr;
    for (int i = 0; i < command->count; i++) {
        const char *word = command->items[i];
        if (strcmp(word, "-fdefault-integer-8") == 0 || strcmp(word, "-finteger-4-integer-8") == 0)
            flag = word;
        else if (strcmp(word, "-fno-default-integer-8") == 0)
            flag = nullptr;
    }
    if (flag)
        exit_with_error(1, "%s is not supported: the MPI bindings take 4-byte INTEGER arguments",
                        flag);
}

/* Without an input, as in `mpicc -v`, a library on the command line would start the linker. */
static bool has_input(const struct string_vector *arguments)
{
    for (int i = 0; i < arguments->count; i++) {
        const char *argument = arguments->items[i];
        if (argument[0] != '-' || argument[1] == '\0' || argument[1] == 'l')
            return true;
    }
    return false;
}

/* Splits `text` at blanks, as in "ccache gcc", unless all of `text` is an executable's path. */
static void append_split_words(struct string_vector *command, const char *text)
{
    if (strchr(text, '/') && access(text, X_OK) == 0) {
        string_vector_append(command, text);
        return;
    }
    char *rest = duplicate_string(text);
    for (const char *word; (word = strsep(&rest, " \t"));)
        if (*word)
            string_vector_append(command, word);
}

static void add_link_flags(struct string_vector *command, const struct string_vector *arguments)
{
    const char *directory = format_text("%s/" PRIVATE_LIBRARY_DIRECTORY, get_install_prefix());
    string_vector_append(command, format_text("-L%s", directory));
    if (*LANGUAGE_LIBRARY)
        string_vector_append(command, "-l" LANGUAGE_LIBRARY);
    if (has_any_flag(arguments, (const char *[]){"-static", "-static-pie", nullptr})) {
        string_vector_append(command, "-lmini_mpi");
        append_split_words(command, PRIVATE_LIBRARIES);
        return;
    }
    if (strchr(directory, ',')) {
        string_vector_append(command, "-Xlinker");
        string_vector_append(command, format_text("-rpath=%s", directory));
    } else {
        string_vector_append(command, format_text("-Wl,-rpath,%s", directory));
    }
    /* RUNPATH, unlike RPATH, lets LD_LIBRARY_PATH choose another MPI with the same ABI. */
    string_vector_append(command, "-Wl,--enable-new-dtags");
    string_vector_append(command, "-lmini_mpi");
}

/* Unsets the variables, since one that names this wrapper would cause infinite recursion. */
static const char *consume_compiler_variables(void)
{
    static const char *const variables[] = {"MINI_MPI_" COMPILER_VARIABLE,
                                            "OMPI_" COMPILER_VARIABLE, "MPICH_" COMPILER_VARIABLE};
    const char *compiler = nullptr;
    for (int i = 0; i < LENGTH(variables); i++) {
        const char *value = getenv(variables[i]);
        if (!compiler && value && *value)
            compiler = duplicate_string(value);
        unsetenv(variables[i]);
    }
    return compiler;
}

int main(int argc, char **argv)
{
    const char *compiler = consume_compiler_variables();
    static struct string_vector arguments, command;
    int queried_parts = 0;
    for (int i = 1; i < argc; i++) {
        int parts = parse_query_option(argv[i]);
        if (parts)
            queried_parts = parts;
        else if (strncmp(argv[i], COMPILER_FLAG, strlen(COMPILER_FLAG)) == 0)
            compiler = argv[i] + strlen(COMPILER_FLAG);
        else
            string_vector_append(&arguments, argv[i]);
    }
    int parts = queried_parts ? queried_parts : COMMAND;
    if (has_any_flag(&arguments,
                     (const char *[]){"-c", "-S", "-E", "-M", "-MM", "-fsyntax-only", nullptr}) ||
        (!queried_parts && !has_input(&arguments)))
        parts &= ~LINK;

    if (parts & PROGRAM)
        append_split_words(&command,
                           compiler && compiler[strspn(compiler, " \t")] ? compiler : COMPILER);
    if (parts & COMPILE) {
        string_vector_append(&command,
                             format_text("-I%s/" PRIVATE_INCLUDE_DIRECTORY, get_install_prefix()));
        append_split_words(&command, LANGUAGE_FLAGS);
    }
    for (int i = 0; parts & ARGUMENTS && i < arguments.count; i++)
        string_vector_append(&command, arguments.items[i]);
    if (parts & LINK)
        add_link_flags(&command, &arguments);
    if (parts & (INCLUDE_DIRECTORY | LIBRARY_DIRECTORY))
        string_vector_append(&command,
                             format_text("%s/%s", get_install_prefix(),
                                         parts & INCLUDE_DIRECTORY ? PRIVATE_INCLUDE_DIRECTORY
                                                                   : PRIVATE_LIBRARY_DIRECTORY));
    if ((parts & LIBRARY_NAME) && *LANGUAGE_LIBRARY != '\0')
        string_vector_append(&command, LANGUAGE_LIBRARY);
    if (parts & (LIBRARY_NAME | VERSION))
        string_vector_append(&command, "mini_mpi");
    if (parts & VERSION)
        string_vector_append(&command, MINI_MPI_VERSION);

    if (!queried_parts) {
        if (*LANGUAGE_LIBRARY)
            check_integer_size_flags(&command);
        execvp(command.items[0], command.items);
        exit_with_error(127,
                        "cannot run %s: %s; install it, or name another compiler in "
                        "MINI_MPI_" COMPILER_VARIABLE,
                        command.items[0], strerror(errno));
    }
    for (int i = 0; i < command.count; i++) {
        if (i > 0)
            putchar(' ');
        print_shell_quoted(stdout, command.items[i]);
    }
    putchar('\n');
    return 0;
}
