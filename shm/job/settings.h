/* Settings. Each is both an mpiexec flag (--some-name) and a variable (MINI_MPI_SOME_NAME). */
#pragma once

#include "shm/base/base.h"

struct settings {
    const char *algo;      /* unparsed, or null; see colls/schedule/catalogue.h */
    double timeout;        /* seconds; 0 for none */
    const char *trace;     /* the output path, or null */
    int64_t shuffle;       /* the seed; 0 for none */
    int64_t explore;       /* the number of runs; 0 for none */
    int64_t universe_size; /* 0 for the job's size */
    bool check;
    bool no_sync_on_close;
    bool shared_heap;
    bool report_bindings;
    bool allow_foreign_launcher;
    bool allow_foreign_mpi;
    const char *memory_alloc_kinds; /* unparsed, or null */
};

/* Valid after settings_load, which job_join calls. */
extern struct settings settings;

enum setting_kind { SETTING_SWITCH, SETTING_SECONDS, SETTING_NUMBER, SETTING_TEXT };

constexpr int64_t SETTING_NUMBER_END = 1'000'000'000'000'000'000;

struct setting {
    const char *flag; /* without dashes */
    const char *variable;
    enum setting_kind kind;
    void *field;
    const char *value_name; /* shown by --help; null for a switch */
    const char *help;
};

/* Ends with an entry whose flag is null. */
extern const struct setting setting_table[];

/* Parses `value` into setting->field. `name` is the flag or variable for `error_message`. */
bool setting_parse(const struct setting *setting, const char *name, const char *value,
                   char error_message[ERROR_MESSAGE_BYTES]);

/* Reads the environment. For a misspelled name or invalid value, fills `error_message`. */
bool settings_load(char error_message[ERROR_MESSAGE_BYTES]);
