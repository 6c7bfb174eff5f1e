#include "tools/mpiexec/environment.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* MINI_MPI_SIZE tells singleton_validate that mpiexec, not another launcher, set these. */
static const char *const rank_variables[] = {"MINI_MPI_RANK",
                                             "OMPI_COMM_WORLD_RANK",
                                             "OMPI_COMM_WORLD_LOCAL_RANK",
                                             "OMPI_COMM_WORLD_NODE_RANK",
                                             "MPI_LOCALRANKID",
                                             "PMI_RANK",
                                             "PMIX_RANK",
                                             "MV2_COMM_WORLD_RANK",
                                             "MV2_COMM_WORLD_LOCAL_RANK"};
static const char *const size_variables[] = {
    "MINI_MPI_SIZE",       "OMPI_COMM_WORLD_SIZE",     "OMPI_COMM_WORLD_LOCAL_SIZE",
    "OMPI_UNIVERSE_SIZE",  "MPI_LOCALNRANKS",          "PMI_SIZE",
    "MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_LOCAL_SIZE"};

/* The entries for rank_variables in `environ`. Each rank overwrites their values in its copy. */
static char rank_entries[LENGTH(rank_variables)][40];

static char *get_entry_name(const char *entry)
{
    return format_text("%.*s", (int)strcspn(entry, "="), entry);
}

/* As for putenv, an `entry` without "=" unsets the variable. */
static void add_entry(char *entry, bool is_global)
{
    if (is_global)
        putenv(entry);
    else
        string_vector_append(&command.next_app.environment, entry);
}

static void add_variable(struct option_use option, bool is_global)
{
    if (option.value[0] == '=' || !option.value[0])
        exit_with_error(STATUS_USAGE, "%s %s names no variable", option.flag, option.value);
    /* NAME without a value exports the current value. */
    bool has_value = strchr(option.value, '=');
    if (is_global || !has_value)
        string_vector_append(&command.exported_names, get_entry_name(option.value));
    if (has_value)
        add_entry(option.value, is_global);
}

void export_variable(struct option_use option)
{
    add_variable(option, command.exports_are_global);
}

void set_app_variable(struct option_use option)
{
    add_variable(option, false);
}

void set_global_variable(struct option_use option)
{
    add_variable(option, true);
}

/* Returns a copy, because unsetting a variable shifts the entries of `environ`. */
static struct string_vector get_variable_names(void)
{
    struct string_vector names = {};
    for (char **entry = environ; *entry; entry++)
        string_vector_append(&names, get_entry_name(*entry));
    return names;
}

void unset_variables(struct option_use option)
{
    struct string_vector names = get_variable_names();
    for (int i = 0; i < names.count; i++)
        if (fnmatch(option.value, names.items[i], 0) == 0)
            add_entry(names.items[i], command.exports_are_global);
}

/* The value is "NAME[SEPARATOR]=ITEM". */
static void extend_list_variable(struct option_use option, bool is_prepended)
{
    char *item = strstr(option.value, "]="), *separator = strchr(option.value, '[');
    if (!item || !separator || separator > item)
        exit_with_error(STATUS_USAGE, "%s must be followed by NAME[SEPARATOR] VALUE", option.flag);
    *separator++ = *item = '\0';
    item += strlen("]=");
    const char *name = option.value, *list = getenv(name);
    const struct string_vector *entries = &command.next_app.environment;
    for (int i = 0; i < entries->count; i++)
        if (strcmp(get_entry_name(entries->items[i]), name) == 0)
            list = strchr(entries->items[i], '=') ? strchr(entries->items[i], '=') + 1 : nullptr;
    option.value = !list || !*list ? format_text("%s=%s", name, item)
                                   : format_text("%s=%s%s%s", name, is_prepended ? item : list,
                                                 separator, is_prepended ? list : item);
    export_variable(option);
}

void append_to_list_variable(struct option_use option)
{
    extend_list_variable(option, false);
}

void prepend_to_list_variable(struct option_use option)
{
    extend_list_variable(option, true);
}

void set_stream_buffering(struct option_use option)
{
    if (!is_word_in_list(option.value, "0 1 2", strncmp))
        exit_with_error(STATUS_USAGE, "%s is \"%s\", but must be 0 (none), 1 (line) or 2 (full)",
                        option.flag, option.value);
    set_environment_variable("MINI_MPI_STREAM_BUFFERING", option.value);
}

void set_gpus_per_rank(struct option_use option)
{
    command.gpus_per_rank =
        strcasecmp(option.value, "auto") == 0 ? 0 : parse_number(option.flag, option.value, 0);
}

static bool is_exported(const char *name)
{
    for (int i = 0; i < command.exported_names.count; i++)
        if (fnmatch(command.exported_names.items[i], name, 0) == 0)
            return true;
    return false;
}

void export_mca_variable_list(void)
{
    const char *list = getenv("OMPI_MCA_mca_base_env_list");
    if (!list)
        return;
    const char *delimiter = getenv("OMPI_MCA_mca_base_env_list_delimiter");
    delimiter = duplicate_string(delimiter ? delimiter : ";");
    for (char *rest = duplicate_string(list), *entry; (entry = strsep(&rest, delimiter));)
        if (*entry && !is_exported(get_entry_name(entry)))
            set_global_variable((struct option_use){.flag = "mca_base_env_list", .value = entry});
}

void export_job_variables(int rank_count)
{
    static char size_entries[LENGTH(size_variables)][40];
    const char *size = format_text("=%d", rank_count);
    for (int i = 0; i < LENGTH(size_variables); i++) {
        stpcpy(stpcpy(size_entries[i], size_variables[i]), size);
        putenv(size_entries[i]);
    }
    for (int i = 0; i < LENGTH(rank_variables); i++) {
        stpcpy(stpcpy(rank_entries[i], rank_variables[i]), "=");
        putenv(rank_entries[i]);
    }
    /* Python's own stdout buffer would delay lines and lose them in a crash. */
    setenv("PYTHONUNBUFFERED", "1", 0);
}

static bool is_inherited(const char *name, const char *inherited_names)
{
    return is_exported(name) || strncmp(name, "MINI_MPI_", strlen("MINI_MPI_")) == 0 ||
           strstr(format_text(",PATH,HOME,LD_LIBRARY_PATH,%s,", inherited_names),
                  format_text(",%s,", name));
}

static void export_gpu_list(int rank)
{
    const char *list = "";
    for (int i = 0; i < command.gpus_per_rank; i++)
        list = format_text("%s,%d", list, rank * command.gpus_per_rank + i);
    set_environment_variable("CUDA_VISIBLE_DEVICES", list + 1);
}

void export_rank_variables(const struct app_context *app, int rank, int rank_count)
{
    const char *inherited_names =
        app->inherited_names ? app->inherited_names : command.inherited_names;
    if (inherited_names && strcmp(inherited_names, "*") != 0) {
        struct string_vector names = get_variable_names();
        for (int i = 0; i < names.count; i++)
            if (!is_inherited(names.items[i], inherited_names))
                unsetenv(names.items[i]);
        export_job_variables(rank_count);
    }
    for (int i = 0; i < app->environment.count; i++)
        putenv(app->environment.items[i]);
    char text[16];
    snprintf(text, sizeof text, "%d", rank);
    for (int i = 0; i < LENGTH(rank_entries); i++)
        stpcpy(strchr(rank_entries[i], '=') + 1, text);
    if (command.gpus_per_rank)
        export_gpu_list(rank);
}
