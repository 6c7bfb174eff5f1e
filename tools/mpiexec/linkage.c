#include "tools/mpiexec/linkage.h"

#include <elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tools/loader/elf_file.h"
#include "tools/loader/loader.h"

static bool needs_library(const struct elf_file *file, const char *prefix)
{
    const char *name;
    for (int i = 0; (name = elf_get_dynamic_string(file, DT_NEEDED, i)); i++)
        if (strncmp(name, prefix, strlen(prefix)) == 0)
            return true;
    return false;
}

static const char *expand_origin(const char *directory, const char *program)
{
    size_t length = strcspn(directory, "/");
    const char *first = format_text("%.*s", (int)length, directory);
    if (strcmp(first, "$ORIGIN") != 0 && strcmp(first, "${ORIGIN}") != 0)
        return directory;
    const char *path = realpath(program, nullptr);
    return path ? format_text("%.*s%s", (int)(strrchr(path, '/') - path), path, directory + length)
                : directory;
}

/* False also if the result depends on the working directory or on a token other than $ORIGIN. */
static bool finds_installed_library(char *search_path, const char *program)
{
    const char *installed =
        realpath(format_text("%s/lib/" MPI_LIBRARY_SONAME, get_install_prefix()), nullptr);
    for (const char *directory; (directory = strsep(&search_path, ":"));) {
        directory = expand_origin(directory, program);
        if (*directory != '/' || strchr(directory, '$'))
            return false;
        const char *found = realpath(format_text("%s/" MPI_LIBRARY_SONAME, directory), nullptr);
        if (found)
            return installed && strcmp(found, installed) == 0;
    }
    return false;
}

bool is_linked_to_installed_library(const char *path, const char *ld_library_path)
{
    struct elf_file file;
    if (!elf_open(&file, path))
        return false;
    const char *runpath = elf_get_dynamic_string(&file, DT_RUNPATH, 0);
    const char *rpath = runpath ? nullptr : elf_get_dynamic_string(&file, DT_RPATH, 0);
    char *search_path =
        format_text("%s%s%s%s%s", rpath ? rpath : "", rpath ? ":" : "", ld_library_path,
                    *ld_library_path ? ":" : "", runpath ? runpath : "");
    bool is_linked =
        needs_library(&file, MPI_LIBRARY_SONAME) && finds_installed_library(search_path, path);
    elf_close(&file);
    return is_linked;
}

bool needs_redirection(const char *path)
{
    struct elf_file file;
    if (!elf_open(&file, path))
        return false;
    bool needs_mpi = needs_library(&file, "libmpi");
    elf_close(&file);
    return needs_mpi && !is_linked_to_installed_library(path, "");
}

static bool contains_foreign_mpi(const char *path, bool is_executable)
{
    struct elf_file file;
    if (!elf_open(&file, path))
        return false;
    bool is_library = elf_get_dynamic_string(&file, DT_SONAME, 0);
    bool is_foreign =
        !(is_executable && is_library) && elf_contains_foreign_mpi(&file, is_executable);
    elf_close(&file);
    return is_foreign;
}

bool has_static_foreign_mpi(const char *path)
{
    return contains_foreign_mpi(path, true);
}

static FILE *open_proc_file(pid_t pid, const char *name)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task/%d/%s", pid, pid, name);
    return fopen(path, "re");
}

static bool is_installed_file(const char *path)
{
    static const char *directory;
    if (!directory)
        directory = format_text("%s/" PRIVATE_LIBRARY_DIRECTORY "/", get_install_prefix());
    return strncmp(path, directory, strlen(directory)) == 0;
}

static bool uses_standard_abi(const char *path)
{
    struct elf_file file;
    if (!elf_open(&file, path))
        return false;
    bool result = elf_uses_standard_abi(&file);
    elf_close(&file);
    return result;
}

static const char *find_foreign_mapping(pid_t pid)
{
    FILE *maps = open_proc_file(pid, "maps");
    if (!maps)
        return nullptr;
    const char *found = nullptr;
    char *line = nullptr;
    bool is_executable = true; /* the executable has the lowest address */
    const char *library_prefix = "/libmpi";
    for (size_t capacity = 0; !found && getline(&line, &capacity, maps) > 0;) {
        line[strcspn(line, "\n")] = '\0';
        const char *path = strchr(line, '/');
        /* Only executable mappings count: a linker or `grep` may have mapped the file as data. */
        if (!path || !strstr(line, " r-xp "))
            continue;
        if ((is_executable || strstr(path, library_prefix)) && !is_installed_file(path) &&
            contains_foreign_mpi(path, is_executable))
            found = format_text("%s", path);
        if (is_executable && uses_standard_abi(path))
            library_prefix = "/libmpi_abi";
        is_executable = false;
    }
    free(line);
    fclose(maps);
    return found;
}

const char *check_foreign_mpi(int rank, pid_t pid)
{
    const char *path = find_foreign_mapping(pid);
    if (path)
        return format_text("rank %d: " FOREIGN_MPI_ERROR_FORMAT, rank, path);
    FILE *children = open_proc_file(pid, "children");
    if (!children)
        return nullptr;
    const char *error_message = nullptr;
    for (pid_t child; !error_message && fscanf(children, "%d", &child) == 1;)
        error_message = check_foreign_mpi(rank, child);
    fclose(children);
    return error_message;
}
