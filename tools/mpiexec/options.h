/* The syntax of options, and the handlers that several options share. Errors exit. */
#pragma once

#include "tools/mpiexec/command.h"

/* One occurrence of an option. */
struct option_use {
    const char *flag; /* as the user wrote it, for error messages */
    char *value;      /* writable; two values are joined by "=" */
    void *field;      /* from option_spec */
};

/* A table of these ends with null names. */
struct option_spec {
    const char *names;                       /* space-separated, without dashes */
    const char *values;                      /* one placeholder word per value */
    void (*apply)(struct option_use option); /* null if the option has no effect on one machine */
    void *field;                             /* the handler's variable, table or text */
    const char *help;                        /* null if only the manual lists the option */
};

/* In option_table.c. */
extern const struct option_spec option_table[], mca_parameters[], placement_modifiers[];

/* Consumes one option and its values from *words. `location` starts its error messages. */
void parse_option(const char *location, char ***words);

/* Applies the option or setting `name`, as if the user had written it as `flag`. */
void apply_named_option(const char *name, const char *flag, const char *value);

/* Returns the entry of `table` that has `name`, or null. */
const struct option_spec *find_option(const struct option_spec *table, const char *name);

bool is_word_in_list(const char *word, const char *names,
                     int (*compare)(const char *, const char *, size_t));

/* Parses `text` as an integer from `min_value` to JOB_MAX_RANKS, or exits, naming `name`. */
int parse_number(const char *name, const char *text, int min_value);

/* Parses a list such as "0,2-3", of numbers below `end`. "*" and "all" denote all of them. */
struct cpuset parse_number_list(const char *name, const char *list, int end);

/* `field` is a bool. The value is empty for true, or a word such as "1" or "false". */
void set_switch(struct option_use option);
void clear_switch(struct option_use option);

/* `field` is a string, a positive int or an int from 0. */
void set_text(struct option_use option);
void set_count(struct option_use option);
void set_index(struct option_use option);

/* `field` is the text "NAME" or "NAME VALUE" of another option. */
void apply_alias(struct option_use option);

/* `field` is the reason. Accepts only a value that turns the feature off. */
void reject_option(struct option_use option);

/* `field` is a table, and the value a list such as "tag,file=log:nocopy" of its entries. */
void apply_directives(struct option_use option);
