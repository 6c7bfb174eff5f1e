#include "tools/mpiexec/text_file.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "tools/mpiexec/command.h"

enum { MAX_FILE_BYTES = 1 << 20 };

struct scanner {
    const char *position;
    int line_number;
    enum text_syntax syntax;
    char *output; /* where the next word is stored */
};

static char *read_file_contents(const char *kind, const char *path)
{
    char *text = allocate(MAX_FILE_BYTES + 2, 1);
    FILE *file = fopen(path, "re");
    size_t length = file ? fread(text, 1, MAX_FILE_BYTES + 1, file) : 0;
    if (!file || ferror(file))
        exit_with_error(STATUS_USAGE, "cannot read the %s %s: %s", kind, path, strerror(errno));
    fclose(file);
    if (length > MAX_FILE_BYTES)
        exit_with_error(STATUS_USAGE, "the %s %s is larger than 1 MiB", kind, path);
    if (strlen(text) != length)
        exit_with_error(STATUS_USAGE, "the %s %s has zero bytes in it; save it as ASCII or UTF-8",
                        kind, path);
    return text;
}

static bool is_line_end(char character)
{
    return !character || character == '\r' || character == '\n';
}

static void skip_line_end(struct scanner *scanner)
{
    scanner->position += strncmp(scanner->position, "\r\n", 2) == 0 ? 2 : *scanner->position != 0;
    scanner->line_number++;
}

/* Skips one separator of words, if there is one. */
static bool skip_separator(struct scanner *scanner)
{
    /* Besides blanks: DOS's end of file, no-break and zero-width spaces, and a byte order mark. */
    static const char *const blanks[] = {" ", "\t", "\f", "\x1a", "\u00a0", "\u200b", "\ufeff"};
    const char *position = scanner->position;
    for (int i = 0; i < LENGTH(blanks); i++)
        if (strncmp(position, blanks[i], strlen(blanks[i])) == 0)
            scanner->position += strlen(blanks[i]);
    if (*position == '=' && scanner->syntax == SYNTAX_ASSIGNMENTS)
        scanner->position++;
    /* A line continues after a backslash, even if invisible blanks follow that. */
    if (*position == '\\' && is_line_end(position[1 + strspn(position + 1, " \t")])) {
        scanner->position += 1 + strspn(position + 1, " \t");
        skip_line_end(scanner);
    }
    return scanner->position != position;
}

static const char *scan_word(struct scanner *scanner, const char *location)
{
    const char *word = scanner->output;
    char quote = 0;
    while (!is_line_end(*scanner->position) && (quote || !skip_separator(scanner))) {
        char character = *scanner->position, next = scanner->position[1];
        if (!quote && character == '#' && scanner->syntax == SYNTAX_ASSIGNMENTS)
            break;
        scanner->position++;
        if (quote ? character == quote : character == '"' || character == '\'')
            quote = quote ? '\0' : character;
        else if (character == '\\' && (!quote || (quote == '"' && next && strchr("\"\\$`", next))))
            *scanner->output++ = *scanner->position++;
        else
            *scanner->output++ = character;
    }
    if (quote)
        exit_with_error(STATUS_USAGE, "%s: the quote %c is not closed", location, quote);
    *scanner->output++ = '\0';
    return word;
}

const struct text_line *read_text_file(const char *kind, const char *path, enum text_syntax syntax)
{
    const char *text = read_file_contents(kind, path);
    struct scanner scanner = {text, 1, syntax, allocate(strlen(text) + 1, 1)};
    struct text_line *lines = allocate(1, sizeof *lines);
    for (int line_count = 0; *scanner.position; skip_line_end(&scanner)) {
        struct text_line line = {.location = format_text("%s, line %d", path, scanner.line_number)};
        while (!is_line_end(*scanner.position))
            if (*scanner.position == '#')
                scanner.position += strcspn(scanner.position, "\r\n");
            else if (!skip_separator(&scanner))
                string_vector_append(&line.words, scan_word(&scanner, line.location));
        if (line.words.count == 0)
            continue;
        lines = reallocate(lines, line_count + 2, sizeof *lines);
        lines[line_count++] = line;
        lines[line_count] = (struct text_line){};
    }
    return lines;
}
