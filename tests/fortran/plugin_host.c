/* Usage: host local|global LIBRARY... Runs plugin.f90's test on every pair of the libraries. */
#include <dlfcn.h>
#include <err.h>
#include <mpi.h>
#include <string.h>

int main(int argc, char **argv)
{
    void *libraries[16];
    int library_count = argc - 2, keyval;
    int scope = strcmp(argv[1], "global") == 0 ? RTLD_GLOBAL : RTLD_LOCAL;
    MPI_Init(nullptr, nullptr);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &keyval, nullptr);
    /* The second round shows that nothing refers to an unloaded library. */
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < library_count; i++) {
            libraries[i] = dlopen(argv[i + 2], RTLD_NOW | scope);
            if (!libraries[i])
                errx(1, "%s", dlerror());
        }
        for (int i = 0; i < library_count; i++) {
            void (*test)(void *, void *, void *, int *) = dlsym(libraries[i], "plugin_test_");
            for (int j = 0; j < library_count; j++)
                test(dlsym(libraries[j], "plugin_sum"), dlsym(libraries[j], "plugin_use_sentinels"),
                     dlsym(libraries[j], "plugin_wait_and_get"), &keyval);
        }
        for (int i = 0; i < library_count; i++)
            dlclose(libraries[i]);
    }
    return MPI_Finalize();
}
