#include "tools/loader/missing_imports.h"

#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "tools/loader/freestanding.h"

#define LENGTH(array) (sizeof(array) / sizeof *(array))

#if defined __x86_64__
enum { COPY_RELOCATION = R_X86_64_COPY };
#else
enum { COPY_RELOCATION = R_AARCH64_COPY };
#endif

static const char F08_CAUSE[] = "mini_mpi does not replace another MPI's mpi_f08 module; rebuild "
                                "it with mini_mpi's mpifort",
                  CXX_CAUSE[] =
                      "mini_mpi lacks the C++ bindings, which MPI-3 removed; change it to "
                      "use MPI's C interface",
                  EXTENSION_CAUSE[] = "mini_mpi lacks this Fortran extension of another MPI";

/* A symbol matches if it starts with `prefix` and contains `infix`. */
static const struct {
    const char *prefix, *infix, *cause;
} patterns[] = {
    /* libmini_mpi/fortran/foreign/openmpi_cxx.c defines these. */
    {"_ZN3MPI4CommC2Ev", "", nullptr},
    {"_ZN3MPI3Win4FreeEv", "", nullptr},
    {"_ZN3MPI8Datatype4FreeEv", "", nullptr},

    {"_ZN3MPI", "", CXX_CAUSE},
    {"_ZNK3MPI", "", CXX_CAUSE},
    {"_ZTVN3MPI", "", CXX_CAUSE},
    {"_ZTIN3MPI", "", CXX_CAUSE},
    {"mpi_", "_f08_", F08_CAUSE},
    {"mpi_", "_f08ts_", F08_CAUSE},
    {"pmpi", "_f08_", F08_CAUSE},
    {"pmpi", "_f08ts_", F08_CAUSE},
    {"__mpi_f08_", "", F08_CAUSE},
    {"ompi_f08_", "", F08_CAUSE},
    {"MPIR_F08_", "", F08_CAUSE},
    {"mpix_", "", EXTENSION_CAUSE},
};

static bool has_prefix(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* Returns null unless the replacement libraries lack `symbol`. */
static const char *find_cause(const char *symbol)
{
    for (size_t i = 0; i < LENGTH(patterns); i++)
        if (has_prefix(symbol, patterns[i].prefix) && strstr(symbol, patterns[i].infix))
            return patterns[i].cause;
    return nullptr;
}

static size_t get_dynamic_value(const struct link_map *object, long tag)
{
    for (const ElfW(Dyn) *entry = object->l_ld; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    return 0;
}

/* ld.so has added the load address, unless the dynamic section is read-only. */
static const void *get_dynamic_table(const struct link_map *object, long tag)
{
    uintptr_t address = get_dynamic_value(object, tag);
    return (const void *)(address < object->l_addr ? address + object->l_addr : address);
}

/* Objects that link another MPI's Fortran or C++ library. The others need no scan. */
static bool needs_binding_library(const struct link_map *object)
{
    static const char *const prefixes[] = {"libmpifort.",  "libmpichfort.", "libmpicxx.",
                                           "libmpichcxx.", "libmpi_mpifh.", "libmpi_usempi",
                                           "libmpi_cxx."};
    const char *strings = get_dynamic_table(object, DT_STRTAB);
    for (const ElfW(Dyn) *entry = object->l_ld; entry && entry->d_tag != DT_NULL; entry++)
        for (size_t i = 0; entry->d_tag == DT_NEEDED && i < LENGTH(prefixes); i++)
            if (has_prefix(strings + entry->d_un.d_val, prefixes[i]))
                return true;
    return false;
}

/* Returns the first missing symbol in the relocation table `table_tag`, or null. */
static const char *find_missing_import(const struct link_map *object, long table_tag, long size_tag)
{
    const ElfW(Rela) *relocations = get_dynamic_table(object, table_tag);
    const ElfW(Sym) *symbols = get_dynamic_table(object, DT_SYMTAB);
    const char *strings = get_dynamic_table(object, DT_STRTAB);
    size_t count = get_dynamic_value(object, size_tag) / sizeof *relocations;
    for (size_t i = 0; i < count; i++) {
        const ElfW(Sym) *symbol = &symbols[ELF64_R_SYM(relocations[i].r_info)];
        bool is_import =
            ELF64_R_TYPE(relocations[i].r_info) == COPY_RELOCATION ||
            (symbol->st_shndx == SHN_UNDEF && ELF64_ST_BIND(symbol->st_info) == STB_GLOBAL);
        if (is_import && find_cause(strings + symbol->st_name))
            return strings + symbol->st_name;
    }
    return nullptr;
}

void report_missing_imports(const struct link_map *object)
{
    if (!needs_binding_library(object))
        return;
    const char *symbol = find_missing_import(object, DT_RELA, DT_RELASZ);
    if (!symbol)
        symbol = find_missing_import(object, DT_JMPREL, DT_PLTRELSZ);
    if (!symbol)
        return;
    const char *texts[] = {"mini_mpi: ", *object->l_name ? object->l_name : "the program",
                           " imports ",  symbol,
                           ", but ",     find_cause(symbol),
                           "\n"};
    struct iovec parts[LENGTH(texts)];
    for (size_t i = 0; i < LENGTH(texts); i++)
        parts[i] = (struct iovec){(void *)texts[i], strlen(texts[i])};
    SYSCALL(SYS_writev, STDERR_FILENO, (long)parts, LENGTH(parts));
}
