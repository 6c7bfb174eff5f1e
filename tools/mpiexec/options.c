/* Any option may have one dash or two, and its value after "=". */
#include "tools/mpiexec/options.h"

#include <stdlib.h>
#include <string.h>

#include "shm/job/settings.h"

bool is_word_in_list(const char *word, const char *names,
                     int (*compare)(const char *, const char *, size_t))
{
    size_t word_length = strlen(word);
    for (size_t length; *names; names += length + (names[length] == ' ')) {
        length = strchrnul(names, ' ') - names;
        if (length == word_length && compare(word, names, length) == 0)
            return true;
    }
    return false;
}

const struct option_spec *find_option(const struct option_spec *table, const char *name)
{
    for (; table->names; table++)
        if (is_word_in_list(name, table->names, strncmp))
            return table;
    return nullptr;
}

static const struct setting *find_setting(const char *name)
{
    for (const struct setting *setting = setting_table; setting->flag; setting++)
        if (strcmp(name, setting->flag) == 0)
            return setting;
    return nullptr;
}

int parse_number(const char *name, const char *text, int min_value)
{
    char *end;
    long number = strtol(text, &end, 10);
    if (end == text || *end || number < min_value || number > JOB_MAX_RANKS)
        exit_with_error(STATUS_USAGE, "%s is \"%s\", but must be a whole number from %d to %d",
                        name, text, min_value, JOB_MAX_RANKS);
    return (int)number;
}

struct cpuset parse_number_list(const char *name, const char *list, int end)
{
    struct cpuset set = {};
    for (char *rest = duplicate_string(list), *item; (item = strsep(&rest, ",+"));) {
        char *tail = item;
        long first = 0, last = end - 1;
        if (!is_word_in_list(item, "* all", strncasecmp)) {
            first = last = strtol(item, &tail, 10);
            if (*tail == '-' && tail[1])
                last = strtol(tail + 1, &tail, 10);
            if (tail == item || *tail || first < 0 || first > last || last >= end)
                exit_with_error(STATUS_USAGE,
                                "%s is \"%s\", but must list numbers or ranges from 0 to %d", name,
                                list, end - 1);
        }
        while (first <= last)
            cpuset_add(&set, (int)first++);
    }
    return set;
}

static void parse_setting(const struct setting *setting, const char *flag, const char *value)
{
    char error_message[ERROR_MESSAGE_BYTES];
    if (!setting_parse(setting, flag, value, error_message))
        exit_with_error(STATUS_USAGE, "%s", error_message);
}

void set_switch(struct option_use option)
{
    parse_setting(&(struct setting){.kind = SETTING_SWITCH, .field = option.field}, option.flag,
                  *option.value ? option.value : "1");
}

void clear_switch(struct option_use option)
{
    set_switch(option);
    *(bool *)option.field = !*(bool *)option.field;
}

void set_text(struct option_use option)
{
    *(char **)option.field = option.value;
}

void set_count(struct option_use option)
{
    *(int *)option.field = parse_number(option.flag, option.value, 1);
}

void set_index(struct option_use option)
{
    *(int *)option.field = parse_number(option.flag, option.value, 0);
}

void reject_option(struct option_use option)
{
    if (!is_word_in_list(option.value, "0 no false off fatal mpi_errors_are_fatal", strncasecmp))
        exit_with_error(STATUS_USAGE, "%s is not supported: %s", option.flag,
                        (const char *)option.field);
}

static void apply_spec(const struct option_spec *spec, const char *flag, const char *value)
{
    /* A copy, so that `ps` still shows the original command line. */
    if (spec->apply)
        spec->apply((struct option_use){flag, duplicate_string(value), spec->field});
}

void apply_named_option(const char *name, const char *flag, const char *value)
{
    const struct setting *setting = find_setting(name);
    if (!setting) {
        apply_spec(find_option(option_table, name), flag, value);
        return;
    }
    value = *value || setting->value_name ? value : "1";
    parse_setting(setting, flag, value);
    set_environment_variable(setting->variable, value);
}

void apply_alias(struct option_use option)
{
    char *value = duplicate_string(option.field);
    const char *name = strsep(&value, " ");
    apply_named_option(name, option.flag, value ? value : option.value);
}

/* Ignores case. Unless `is_exact`, `name` may be a prefix of exactly one entry's first name. */
static const struct option_spec *find_directive(const struct option_spec *table, const char *text,
                                                bool is_exact)
{
    const char *name = format_text("%.*s", (int)strcspn(text, "=,:"), text);
    const struct option_spec *match = nullptr;
    int match_count = 0;
    for (; table->names; table++) {
        if (is_word_in_list(name, table->names, strncasecmp))
            return table;
        if (strncasecmp(name, table->names, strlen(name)) == 0)
            match = table, match_count++;
    }
    return match_count == 1 && !is_exact ? match : nullptr;
}

[[noreturn]] static void report_unknown_directive(struct option_use option, const char *text)
{
    const char *names = "";
    for (const struct option_spec *spec = option.field; spec->names; spec++)
        names = format_text("%s, %.*s", names, (int)strcspn(spec->names, " "), spec->names);
    exit_with_error(STATUS_USAGE, "%s does not know \"%.*s\"; it takes%s", option.flag,
                    (int)strcspn(text, ",:"), text, names + 1);
}

void apply_directives(struct option_use option)
{
    for (char *text = option.value, *end; text && *text; text = end + (*end != '\0')) {
        const struct option_spec *spec = find_directive(option.field, text, false);
        if (!spec)
            report_unknown_directive(option, text);
        int name_length = (int)strcspn(text, "=,:");
        const char *flag = format_text("%s %.*s", option.flag, name_length, text);
        const char *value = text + name_length + (text[name_length] == '=');
        /* A file name or list may contain separators: it ends only before another directive. */
        end = text + strcspn(text, ",:");
        while (*spec->values && *end && end >= value && text[name_length] == '=' &&
               !find_directive(option.field, end + 1, true))
            end += 1 + strcspn(end + 1, ",:");
        if (*spec->values && end == value)
            exit_with_error(STATUS_USAGE, "%s must be followed by =%s", flag, spec->values);
        apply_spec(spec, flag, format_text("%.*s", (int)(end - value), value));
    }
}

static char *consume_value(char ***words, const char *flag, const char *usage)
{
    if (!**words)
        exit_with_error(STATUS_USAGE, "%s must be followed by %s", flag, usage);
    return *(*words)++;
}

void parse_option(const char *location, char ***words)
{
    char *value = duplicate_string(*(*words)++);
    const char *flag = strsep(&value, "="), *name = flag + (flag[1] == '-' ? 2 : 1);
    const struct setting *setting = find_setting(name);
    const struct option_spec *spec = setting ? nullptr : find_option(option_table, name);
    if (!setting && !spec)
        exit_with_error(STATUS_USAGE, "%sunknown option %s; `mpiexec --help` lists the valid ones",
                        location, flag);
    if (*location)
        flag = format_text("%s%s", location, flag);
    const char *usage = spec ? spec->values : setting->value_name ? setting->value_name : "";
    if (spec && value && !*usage)
        exit_with_error(STATUS_USAGE, "%s takes no value, but was given \"%s\"", flag, value);
    if (!value)
        value = *usage ? consume_value(words, flag, usage) : "";
    /* MPICH also accepts NAME=VALUE as one argument. */
    if (strchr(usage, ' ') && !strchr(value, '='))
        value = format_text("%s=%s", value, consume_value(words, flag, usage));
    apply_named_option(name, flag, value);
}
