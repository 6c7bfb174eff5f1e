#include "tools/common/tool.h"

#include <err.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>

const char *get_install_prefix(void)
{
    static char *prefix;
    if (!prefix) {
        prefix = realpath((const char *)getauxval(AT_EXECFN), nullptr);
        if (!prefix)
            err(1, "cannot resolve the executable's path %s", (const char *)getauxval(AT_EXECFN));
        for (int level = 0; level < 2 && strchr(prefix, '/'); level++)
            *strrchr(prefix, '/') = '\0';
    }
    return prefix;
}

char *format_text(const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0)
        die("out of memory");
    return text;
}

void exit_with_error(int status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    verrx(status, format, arguments);
}

void string_vector_append(struct string_vector *vector, const char *string)
{
    vector->items = reallocate(vector->items, vector->count + 2, sizeof *vector->items);
    vector->items[vector->count++] = (char *)string;
    vector->items[vector->count] = nullptr;
}

/* Uses the kernel's list format, as in "0-3,8". */
static const char *format_cpu_list(const struct cpuset *set)
{
    const char *list = "";
    for (int first = 0, last; first < MAX_CPUS; first = last + 1) {
        last = first;
        if (!cpuset_contains(set, first))
            continue;
        while (last + 1 < MAX_CPUS && cpuset_contains(set, last + 1))
            last++;
        list = format_text(last > first ? "%s,%d-%d" : "%s,%d", list, first, last);
    }
    return list + 1;
}

void print_bindings(FILE *out, const struct topology *topology, const struct cpu_binding *bindings,
                    int rank_count, bool oversubscribed)
{
    for (int rank = 0; rank < rank_count; rank++) {
        const struct cpu_binding *binding = &bindings[rank];
        struct cpuset cpus = get_binding_cpuset(topology, binding);
        if (binding->cpu_count == 0)
            fprintf(out, "rank %d: not bound%s\n", rank,
                    oversubscribed ? " (more ranks than CPUs)" : "");
        else
            fprintf(out, "rank %d: CPUs %s, memory %s\n", rank, format_cpu_list(&cpus),
                    binding->memory_node < 0 ? "by first touch"
                                             : format_text("on node %d", binding->memory_node));
    }
}

/* Disables LeakSanitizer, if the build has it: tools do not free their memory. */
__attribute__((visibility("default"))) int __lsan_is_turned_off(void);
int __lsan_is_turned_off(void)
{
    return 1;
}

void print_shell_quoted(FILE *out, const char *word)
{
    static const char unquoted_characters[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=,.:/@%";
    if (*word && !word[strspn(word, unquoted_characters)]) {
        fputs(word, out);
        return;
    }
    int flag_length = strncmp(word, "-Wl,", 4) == 0                        ? 4
                      : word[0] == '-' && word[1] && strchr("IL", word[1]) ? 2
                                                                           : 0;
    fprintf(out, "%.*s\"", flag_length, word);
    for (word += flag_length; *word; word++)
        fprintf(out, strchr("\"\\$`", *word) ? "\\%c" : "%c", *word);
    fputc('"', out);
}
