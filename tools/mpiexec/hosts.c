/* Host names are compared, never resolved: a DNS lookup could hang without a network. */
#include "tools/mpiexec/hosts.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "tools/mpiexec/options.h"
#include "tools/mpiexec/text_file.h"

static bool is_local_address(struct in_addr address)
{
    struct ifaddrs *interfaces;
    if (getifaddrs(&interfaces) != 0)
        return false;
    bool is_local = false;
    for (const struct ifaddrs *interface = interfaces; interface; interface = interface->ifa_next) {
        const struct sockaddr_in *candidate = (const struct sockaddr_in *)interface->ifa_addr;
        is_local |= candidate && candidate->sin_family == AF_INET &&
                    candidate->sin_addr.s_addr == address.s_addr;
    }
    freeifaddrs(interfaces);
    return is_local;
}

static bool is_local_host(const char *name)
{
    struct in_addr address;
    if (inet_pton(AF_INET, name, &address) == 1)
        return ntohl(address.s_addr) >> 24 == 127 || is_local_address(address);
    char hostname[HOST_NAME_MAX + 1] = "";
    gethostname(hostname, sizeof hostname);
    /* If either name has no domain, only the first labels are compared. */
    size_t label_length = strcspn(name, ".");
    bool is_either_unqualified = !name[label_length] || !strchr(hostname, '.');
    return strcasecmp(name, hostname) == 0 || strcasecmp(name, "localhost") == 0 ||
           strcasecmp(name, "localhost.localdomain") == 0 || strcmp(name, "::1") == 0 ||
           (is_either_unqualified && label_length == strcspn(hostname, ".") &&
            strncasecmp(name, hostname, label_length) == 0);
}

int parse_host(const char *location, char *name)
{
    if (strchr(name, '@'))
        name = strchr(name, '@') + 1;
    char *slots_text = strcmp(name, "::1") == 0 ? nullptr : strrchr(name, ':');
    if (slots_text)
        *slots_text++ = '\0';
    if (!is_local_host(name))
        exit_with_error(
            STATUS_USAGE,
            "%s: \"%.200s\" is not this machine's name or address, and mini_mpi runs on one "
            "machine. See \"Moving to a cluster\" in docs/running.md or `man mpiexec`",
            location, name);
    return slots_text
               ? parse_number(format_text("%s: the number of slots", location), slots_text, 1)
               : 0;
}

int parse_host_list(const char *flag, char *list)
{
    int slot_count = 0;
    for (char *rest, *name = strtok_r(list, ", \t", &rest); name;
         name = strtok_r(nullptr, ", \t", &rest))
        slot_count += (int)max(parse_host(flag, name), 1);
    if (slot_count == 0)
        exit_with_error(STATUS_USAGE, "%s names no host", flag);
    return slot_count;
}

/* Parses "host [key=value]...". Returns the slot count, or 0 if it is absent. */
static int parse_hostfile_line(const char *location, char **words)
{
    int slot_count = parse_host(location, *words++), max_slots = 0;
    for (const char *key; (key = *words++);) {
        const char *value = *words ? *words++ : nullptr;
        if (!strcasecmp(key, "slots") || !strcasecmp(key, "cpu") || !strcasecmp(key, "count"))
            slot_count = parse_number(format_text("%s: %s", location, key), value ? value : "", 1);
        else if (!strcasecmp(key, "max_slots") || !strcasecmp(key, "max-slots"))
            max_slots = parse_number(format_text("%s: %s", location, key), value ? value : "", 1);
        else if (value && !strcasecmp(key, "binding"))
            apply_named_option("bind-to", format_text("%s: %s", location, key), value);
        else if (!value || !is_word_in_list(key, "ifhn user username port", strncasecmp))
            exit_with_error(
                STATUS_USAGE,
                "%s: cannot read \"%.200s\"; a line is `host`, `host:4` or `host slots=4`",
                location, key);
    }
    return slot_count ? slot_count : max_slots;
}

int read_hostfile(const char *path)
{
    int total_slots = 0, host_count = 0, last_slots = 0;
    for (const struct text_line *line = read_text_file("hostfile", path, SYNTAX_ASSIGNMENTS);
         line->location; line++, host_count++) {
        last_slots = parse_hostfile_line(line->location, line->words.items);
        total_slots += (int)max(last_slots, 1);
    }
    if (host_count == 0)
        exit_with_error(STATUS_USAGE, "the hostfile %s names no host", path);
    return host_count == 1 ? last_slots : total_slots;
}
