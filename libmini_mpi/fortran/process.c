/*
 * Finds the process's shared state. Symbol lookup cannot reach other copies, so each has an ELF
 * note that locates its `mini_mpi_process`.
 */
#include "libmini_mpi/fortran/process.h"

#include <dlfcn.h>
#include <link.h>
#include <search.h>
#include <string.h>

#include "libmini_mpi/fortran/arguments.h"

#define NOTE_NAME "mini_mpi_f"
#define STRINGIFY_EXPANDED(x) #x
#define STRINGIFY(x) STRINGIFY_EXPANDED(x)

__attribute__((used)) struct process_state *mini_mpi_process;

struct note {
    ElfW(Nhdr) header;
    char name[12];
    int32_t offset; /* from this field to mini_mpi_process */
};

/* clang-format off */
__asm__(".pushsection .note.mini_mpi_fortran, \"a\", %note\n"
        ".balign 4\n"
        ".long 11, 4, " STRINGIFY(PROCESS_STATE_VERSION) "\n"
        ".asciz \"" NOTE_NAME "\"\n"
        ".balign 4\n"
        ".long mini_mpi_process - .\n"
        ".popsection");
/* clang-format on */

static struct process_state *find_state_in_notes(const char *notes, size_t size, size_t alignment)
{
    for (size_t position = 0; position + sizeof(struct note) <= size;) {
        const struct note *note = (const struct note *)(notes + position);
        if (note->header.n_type == PROCESS_STATE_VERSION &&
            note->header.n_namesz == sizeof NOTE_NAME &&
            memcmp(note->name, NOTE_NAME, sizeof NOTE_NAME) == 0)
            return *(struct process_state **)((uintptr_t)&note->offset + note->offset);
        position += (sizeof note->header + note->header.n_namesz + alignment - 1) & -alignment;
        position += (note->header.n_descsz + alignment - 1) & -alignment;
    }
    return nullptr;
}

static int adopt_state_of_object(struct dl_phdr_info *object, size_t, void *)
{
    for (int i = 0; i < object->dlpi_phnum && !mini_mpi_process; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        if (segment->p_type == PT_NOTE)
            mini_mpi_process =
                find_state_in_notes((const char *)(object->dlpi_addr + segment->p_vaddr),
                                    segment->p_memsz, segment->p_align == 8 ? 8 : 4);
    }
    return mini_mpi_process != nullptr;
}

void mini_mpi_attach_process_state(void)
{
    if (!dl_iterate_phdr(adopt_state_of_object, nullptr)) {
        mini_mpi_process = mini_mpi_allocate(1, sizeof *mini_mpi_process);
        pthread_mutex_init(&mini_mpi_process->mutex, nullptr);
        pthread_mutex_init(&mini_mpi_process->box_table_mutex, nullptr);
        for (int kind = 0; kind < ATTRIBUTE_OBJECT_KIND_COUNT; kind++)
            mini_mpi_process->box_table_keyvals[kind] = MPI_KEYVAL_INVALID;
    }
}

void mini_mpi_prevent_unload(void)
{
    /* dlopen fails for the main program, which is never unloaded. */
    Dl_info object;
    if (dladdr(&mini_mpi_process, &object))
        dlopen(object.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}

void *mini_mpi_insert_in_tree(void **tree, void *element, tree_comparison *compare)
{
    lock_process_state();
    void **node = tsearch(element, tree, compare);
    if (!node)
        mini_mpi_abort_out_of_memory();
    void *found = *node;
    unlock_process_state();
    return found;
}

void *mini_mpi_find_in_tree(void *const *tree, const void *element, tree_comparison *compare)
{
    lock_process_state();
    void **node = tfind(element, tree, compare);
    void *found = node ? *node : nullptr;
    unlock_process_state();
    return found;
}
