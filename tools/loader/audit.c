/*
 * The audit module (rtld-audit(7)) that mpiexec names in LD_AUDIT. ld.so passes it each library
 * name and each candidate path, and it substitutes the file of PREFIX/lib/mini_mpi that has the
 * same soname. Unlike LD_LIBRARY_PATH this overrides DT_RPATH, and unlike LD_PRELOAD it needs no
 * knowledge of the ABI and keeps the symbol lookup order.
 */
#include <fcntl.h>
#include <link.h>
#include <string.h>
#include <unistd.h>

#include "tools/loader/elf_file.h"
#include "tools/loader/freestanding.h"
#include "tools/loader/loader.h"
#include "tools/loader/missing_imports.h"
#include "tools/loader/process.h"
#include "tools/loader/static_tls.h"

#define EXPORTED __attribute__((visibility("default")))

enum { STATUS_CANNOT_RUN = 126 };

/* PREFIX/lib/mini_mpi, and then the last result of get_private_path. ld.so serializes the calls. */
static char private_path[PATH_MAX + NAME_MAX + 1];
static size_t directory_length;
static bool is_enabled, uses_standard_abi, is_starting = true;

/* `suffix` has at most NAME_MAX bytes. */
static char *get_private_path(const char *separator, const char *suffix)
{
    stpcpy(stpcpy(private_path + directory_length, separator), suffix);
    return private_path;
}

static void find_private_directory(void)
{
    const char *modules = get_variable("LD_AUDIT");
    const char *end = strstr(modules, AUDIT_MODULE), *start = end;
    if (!end)
        return;
    while (start > modules && start[-1] != ':')
        start--;
    directory_length = end - start < PATH_MAX ? end - start : 0;
    memcpy(private_path, start, directory_length);
}

/* mpiexec sets PMI_FD and unsets PMIX_NAMESPACE, so a change means that a rank ran a launcher. */
static bool is_under_foreign_launcher(void)
{
    const char *pmi_fd = get_variable("PMI_FD");
    return (*pmi_fd && strcmp(pmi_fd, INVALID_PMI_FD) != 0) || *get_variable("PMIX_NAMESPACE");
}

static char *find_replacement(const char *name)
{
    /* libmpi.so may have any ABI, so the soname of the file that ld.so finds decides. */
    if (!is_enabled || !name ||
        (strstr(name, "libmpi") != name && strstr(name, "libmini_mpi") != name) ||
        strcmp(name, "libmpi.so") == 0 || strlen(name) > NAME_MAX)
        return nullptr;
    /* A replacement for a second ABI would end the process. */
    if (uses_standard_abi && strstr(name, "libmpi_abi") != name &&
        strstr(name, "libmini_mpi") != name)
        return nullptr;
    char *path = get_private_path("/", name);
    return SYSCALL(SYS_faccessat, AT_FDCWD, (long)path, F_OK) == 0 ? path : nullptr;
}

static void check_foreign_mpi(const struct elf_file *file, const char *path, bool is_executable)
{
    if (is_enabled && !uses_standard_abi && strcmp(get_variable("MINI_MPI_SIZE"), "1") != 0 &&
        elf_contains_foreign_mpi(file, is_executable) &&
        !run_program((const char *[]){get_private_path("", REJECT_PROGRAM), path, nullptr}))
        SYSCALL(SYS_exit_group, STATUS_CANNOT_RUN);
}

EXPORTED unsigned la_version(unsigned version)
{
    find_private_directory();
    /* A disabled module stays loaded, because static_tls_reserve is needed even then. */
    is_enabled = directory_length && !is_under_foreign_launcher();
    static_tls_init();
    char path[PATH_MAX];
    struct elf_file file;
    if (get_executable_path(path) && elf_open(&file, path)) {
        check_foreign_mpi(&file, path, true);
        uses_standard_abi = elf_uses_standard_abi(&file);
        elf_close(&file);
    }
    return version < LAV_CURRENT ? version : LAV_CURRENT;
}

EXPORTED void la_activity(uintptr_t *, unsigned flag)
{
    is_starting &= flag != LA_ACT_CONSISTENT;
}

EXPORTED char *la_objsearch(const char *name, uintptr_t *, unsigned)
{
    const char *file_name = name + strlen(name);
    while (file_name > name && file_name[-1] != '/')
        file_name--;
    char *replacement = nullptr;
    struct elf_file file;
    /* ld.so searches for a name without a slash, and expands $ORIGIN only after this call. */
    if (file_name == name || strstr(name, "$"))
        replacement = find_replacement(file_name);
    if (!replacement && file_name != name && elf_open(&file, name)) {
        replacement = find_replacement(elf_get_dynamic_string(&file, DT_SONAME, 0));
        if (!replacement)
            check_foreign_mpi(&file, name, false);
        if (is_starting && !replacement)
            static_tls_reserve(elf_get_tls_bytes(&file));
        elf_close(&file);
    }
    return replacement ? replacement : (char *)name;
}

EXPORTED unsigned la_objopen(struct link_map *object, Lmid_t, uintptr_t *)
{
    if (is_enabled)
        report_missing_imports(object);
    return 0;
}
