/* The reader of host, rank, application and parameter files. */
#pragma once

#include "tools/common/tool.h"

enum text_syntax {
    SYNTAX_COMMANDS,    /* as in a shell, "#" starts a comment only at the start of a word */
    SYNTAX_ASSIGNMENTS, /* "=" separates words, and any "#" starts a comment */
};

struct text_line {
    const char *location; /* "PATH, line N" */
    struct string_vector words;
};

/*
 * Returns the lines that have words, followed by one with a null location. Quotes and backslashes
 * work as in a shell, but nothing is expanded. Exits on an error, calling the file a `kind`.
 */
const struct text_line *read_text_file(const char *kind, const char *path, enum text_syntax syntax);
