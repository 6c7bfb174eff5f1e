#include "tools/loader/static_tls.h"

#include <elf.h>
#include <string.h>
#include <sys/mman.h>

#include "tools/loader/freestanding.h"
#include "tools/loader/process.h"

#define TUNABLES_VARIABLE "GLIBC_TUNABLES"
#define TUNABLE "glibc.rtld.optional_static_tls="
/* The leading zeros distinguish this module's value from the user's. */
#define OWN_TUNABLE TUNABLE "0x0000"

enum {
    VALUE_DIGITS = 12,
    DEFAULT_OPTIONAL_BYTES = 512,
    /* Of the 1.4 KiB that glibc adds to the tunable. The rest is left for dlopen. */
    SPARE_BYTES = 512,
};

static size_t user_bytes = DEFAULT_OPTIONAL_BYTES, available_bytes, required_bytes;

/* Parses a hexadecimal, octal or decimal constant. */
static size_t parse_size(const char *text)
{
    size_t base = text[0] != '0' ? 10 : text[1] == 'x' ? 16 : 8, value = 0;
    for (text += base == 16 ? 2 : 0; *text && *text != ':'; text++)
        value = value * base + (*text <= '9' ? *text - '0' : (*text | ' ') - 'a' + 10);
    return value;
}

void static_tls_init(void)
{
    char *tunables = (char *)get_variable(TUNABLES_VARIABLE);
    char *own = strstr(tunables, OWN_TUNABLE);
    size_t own_bytes = own ? parse_size(own + strlen(TUNABLE)) : 0;
    if (own)
        own[own > tunables ? -1 : 0] = '\0';
    for (const char *found = tunables; (found = strstr(found, TUNABLE)); found++)
        user_bytes = parse_size(found + strlen(TUNABLE));
    available_bytes = SPARE_BYTES + (own ? own_bytes : user_bytes);
}

/* An exec would leave valgrind, and would lose the options of an explicitly started ld.so. */
static bool can_execute_again(char **environment_end)
{
    for (const Elf64_auxv_t *entry = (void *)(environment_end + 1); entry->a_type; entry++)
        if (entry->a_type == AT_BASE && !entry->a_un.a_val)
            return false;
    return !strstr(get_variable("LD_PRELOAD"), "vgpreload");
}

static void format_tunables(char *text, const char *others, size_t optional_bytes)
{
    text = stpcpy(stpcpy(text, TUNABLES_VARIABLE "="), others);
    text = stpcpy(text, *others ? ":" OWN_TUNABLE : OWN_TUNABLE);
    for (int digit = VALUE_DIGITS - 1; digit >= 0; digit--)
        *text++ = "0123456789abcdef"[(optional_bytes >> 4 * digit) % 16];
    *text = '\0';
}

static void execute_again(size_t optional_bytes)
{
    size_t count = 0;
    while (process_environment[count])
        count++;
    char path[PATH_MAX];
    if (!can_execute_again(process_environment + count) || !get_executable_path(path))
        return;
    const char *others = get_variable(TUNABLES_VARIABLE);
    size_t size = (count + 2) * sizeof(char *) + strlen(others) +
                  sizeof TUNABLES_VARIABLE "=:" OWN_TUNABLE + VALUE_DIGITS;
    char **environment =
        mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (environment == MAP_FAILED)
        return;
    char **end = environment;
    for (char **entry = process_environment; *entry; entry++)
        if (strstr(*entry, TUNABLES_VARIABLE "=") != *entry)
            *end++ = *entry;
    *end = (char *)(environment + count + 2);
    format_tunables(*end, others, optional_bytes);
    SYSCALL(SYS_execve, (long)path, (long)process_arguments, (long)environment);
    munmap((void *)environment, size);
}

void static_tls_reserve(size_t bytes)
{
    required_bytes += bytes;
    if (bytes && required_bytes > available_bytes)
        execute_again(user_bytes + required_bytes);
}
