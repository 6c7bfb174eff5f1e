/* Calls only those functions of libc that freestanding.c also defines. */
#include "tools/loader/elf_file.h"

#include <fcntl.h>
#include <link.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tools/loader/loader.h"

struct string_table {
    const char *bytes;
    size_t size;
};

static const void *get_range(const struct elf_file *file, size_t offset, size_t size)
{
    return offset <= file->size && size <= file->size - offset ? file->bytes + offset : nullptr;
}

static const ElfW(Ehdr) * get_header(const struct elf_file *file)
{
    return get_range(file, 0, sizeof(ElfW(Ehdr)));
}

bool elf_open(struct elf_file *file, const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return false;
    file->size = lseek(fd, 0, SEEK_END);
    file->bytes = mmap(nullptr, file->size, PROT_READ, MAP_PRIVATE, fd, 0);
    close(fd);
    if (file->bytes == MAP_FAILED)
        return false;
    const ElfW(Ehdr) *header = get_header(file);
    if (header && strncmp(file->bytes, ELFMAG, SELFMAG) == 0 &&
        header->e_phentsize == sizeof(ElfW(Phdr)))
        return true;
    elf_close(file);
    return false;
}

void elf_close(struct elf_file *file)
{
    munmap((void *)file->bytes, file->size);
}

static const ElfW(Phdr) * get_segment(const struct elf_file *file, size_t index)
{
    const ElfW(Ehdr) *header = get_header(file);
    size_t size = sizeof(ElfW(Phdr));
    return index < header->e_phnum ? get_range(file, header->e_phoff + index * size, size)
                                   : nullptr;
}

static const ElfW(Shdr) * get_section(const struct elf_file *file, size_t index)
{
    const ElfW(Ehdr) *header = get_header(file);
    size_t size = sizeof(ElfW(Shdr));
    return index < header->e_shnum ? get_range(file, header->e_shoff + index * size, size)
                                   : nullptr;
}

static const ElfW(Phdr) * find_segment(const struct elf_file *file, unsigned type)
{
    const ElfW(Phdr) * segment;
    for (size_t i = 0; (segment = get_segment(file, i)) && segment->p_type != type;)
        i++;
    return segment;
}

/* The table is empty unless its last string is terminated. */
static struct string_table get_string_table(const struct elf_file *file, size_t offset, size_t size)
{
    const char *bytes = get_range(file, offset, size);
    return (struct string_table){bytes, bytes && size && !bytes[size - 1] ? size : 0};
}

static const char *get_string(struct string_table table, size_t offset)
{
    return offset < table.size ? table.bytes + offset : "";
}

static const ElfW(Dyn) * find_dynamic_entry(const struct elf_file *file, long tag, int index)
{
    const ElfW(Phdr) *segment = find_segment(file, PT_DYNAMIC);
    const ElfW(Dyn) *entries =
        segment ? get_range(file, segment->p_offset, segment->p_filesz) : nullptr;
    size_t count = entries ? segment->p_filesz / sizeof *entries : 0;
    for (size_t i = 0; i < count && entries[i].d_tag != DT_NULL; i++)
        if (entries[i].d_tag == tag && index-- == 0)
            return &entries[i];
    return nullptr;
}

const char *elf_get_dynamic_string(const struct elf_file *file, long tag, int index)
{
    const ElfW(Dyn) *entry = find_dynamic_entry(file, tag, index);
    const ElfW(Dyn) *address = find_dynamic_entry(file, DT_STRTAB, 0);
    const ElfW(Dyn) *size = find_dynamic_entry(file, DT_STRSZ, 0);
    const ElfW(Phdr) * segment;
    for (size_t i = 0; entry && address && size && (segment = get_segment(file, i)); i++) {
        size_t offset = address->d_un.d_ptr - segment->p_vaddr;
        if (segment->p_type == PT_LOAD && offset < segment->p_filesz)
            return get_string(get_string_table(file, segment->p_offset + offset, size->d_un.d_val),
                              entry->d_un.d_val);
    }
    return nullptr;
}

size_t elf_get_tls_bytes(const struct elf_file *file)
{
    const ElfW(Phdr) *segment = find_segment(file, PT_TLS);
    return segment ? segment->p_memsz + segment->p_align : 0;
}

struct mpi_symbols {
    bool defines_init, defines_comm_size, defines_pmpi_init, imports_mpi, defines_mini_mpi;
};

static void scan_symbol_table(const struct elf_file *file, const ElfW(Shdr) * section,
                              struct mpi_symbols *found)
{
    const ElfW(Sym) *symbols = get_range(file, section->sh_offset, section->sh_size);
    const ElfW(Shdr) *names = get_section(file, section->sh_link);
    if (!symbols || !names)
        return;
    struct string_table table = get_string_table(file, names->sh_offset, names->sh_size);
    for (size_t i = 0; i < section->sh_size / sizeof *symbols; i++) {
        const char *name = get_string(table, symbols[i].st_name);
        if (*name != 'M' && *name != 'P' && *name != 'm')
            continue;
        if (symbols[i].st_shndx == SHN_UNDEF) {
            found->imports_mpi |= ELF64_ST_BIND(symbols[i].st_info) == STB_GLOBAL &&
                                  strncmp(name + (*name == 'P'), "MPI_", strlen("MPI_")) == 0;
            continue;
        }
        found->defines_init |= strcmp(name, "MPI_Init") == 0;
        found->defines_comm_size |= strcmp(name, "MPI_Comm_size") == 0;
        found->defines_pmpi_init |= strcmp(name, "PMPI_Init") == 0;
        found->defines_mini_mpi |= strcmp(name, "mini_mpi_run") == 0;
    }
}

/* False if the GNU hash table has no symbol with the hash of `name`, which saves a scan. */
static bool may_export_symbol(const struct elf_file *file, const char *name)
{
    const ElfW(Shdr) * section;
    for (size_t i = 0; (section = get_section(file, i)) && section->sh_type != SHT_GNU_HASH;)
        i++;
    const uint32_t *words =
        section ? get_range(file, section->sh_offset, section->sh_size) : nullptr;
    /* Bucket count, first hashed symbol, Bloom filter size and shift; then the three arrays. */
    size_t word_count = words ? section->sh_size / sizeof *words : 0;
    if (word_count < 4 || !words[0])
        return true;
    uint32_t hash = 5381;
    while (*name)
        hash = hash * 33 + *name++;
    size_t buckets = 4 + words[2] * (sizeof(ElfW(Addr)) / sizeof *words),
           chains = buckets + words[0];
    uint32_t first_symbol = chains <= word_count ? words[buckets + hash % words[0]] : 0;
    for (size_t i = chains + (first_symbol - words[1]); first_symbol && i < word_count; i++)
        if ((words[i] | 1) == (hash | 1) || words[i] & 1) /* bit 0 ends the chain */
            return (words[i] | 1) == (hash | 1);
    return false;
}

static bool is_foreign_soname(const char *name)
{
    return name && (strstr(name, "libmpi.so") == name || strstr(name, "libmpich.so") == name);
}

bool elf_uses_standard_abi(const struct elf_file *file)
{
    const char *name;
    for (int i = 0; (name = elf_get_dynamic_string(file, DT_NEEDED, i)) && !is_foreign_soname(name);
         i++)
        if (strcmp(name, MPI_LIBRARY_SONAME) == 0)
            return true;
    return false;
}

bool elf_contains_foreign_mpi(const struct elf_file *file, bool is_executable)
{
    struct mpi_symbols found = {};
    const ElfW(Shdr) * section;
    bool needs_scan = is_executable || may_export_symbol(file, "PMPI_Init");
    for (size_t i = 0; needs_scan && (section = get_section(file, i)); i++)
        if (section->sh_type == SHT_DYNSYM || (section->sh_type == SHT_SYMTAB && is_executable))
            scan_symbol_table(file, section, &found);
    /* Serial stubs lack PMPI_Init. In a library they may serve a solver inside a parallel program.
     */
    bool has_serial_stubs = is_executable && found.defines_init && found.defines_comm_size;
    /* A file that also imports MPI calls is a profiling tool, not an implementation. */
    bool implements_mpi = (found.defines_pmpi_init || has_serial_stubs) && !found.imports_mpi;
    return !found.defines_mini_mpi &&
           (implements_mpi || is_foreign_soname(elf_get_dynamic_string(file, DT_SONAME, 0)));
}
