/* Usage: mpi_client windows|spawn. Does what it is asked, and prints which PML Open MPI chose. */
#include <err.h>
#include <link.h>
#include <mpi.h>
#include <stdio.h>
#include <string.h>

enum { NAME_SIZE = 32 };

/* Open MPI unloads the PMLs that it did not choose. */
static int note_pml(struct dl_phdr_info *library, size_t size, void *name)
{
    (void)size;
    const char *file = strstr(library->dlpi_name, "/mca_pml_");
    return file && sscanf(file, "/mca_pml_%31[^.]", (char *)name) == 1;
}

static void add_up_in(MPI_Win window, int *cell)
{
    int size, one = 1, sum;
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    *cell = 0;
    MPI_Win_fence(0, window);
    for (int target = 0; target < size; target++)
        MPI_Accumulate(&one, 1, MPI_INT, target, 0, 1, MPI_INT, MPI_SUM, window);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window);
    MPI_Get(&sum, 1, MPI_INT, 0, 0, 1, MPI_INT, window);
    MPI_Win_unlock(0, window);
    if (*cell != size || sum != size)
        errx(1, "the window holds %d here and %d on rank 0, not %d", *cell, sum, size);
    MPI_Win_free(&window);
}

static void use_windows(void)
{
    MPI_Win window;
    int own, *cell;
    MPI_Win_create(&own, sizeof own, sizeof own, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    add_up_in(window, &own);
    MPI_Win_allocate(sizeof own, sizeof own, MPI_INFO_NULL, MPI_COMM_WORLD, &cell, &window);
    add_up_in(window, cell);
    MPI_Win_allocate_shared(sizeof own, sizeof own, MPI_INFO_NULL, MPI_COMM_WORLD, &cell, &window);
    add_up_in(window, cell);
}

static void spawn_child(const char *program)
{
    MPI_Comm child;
    char pml[NAME_SIZE];
    MPI_Comm_spawn(program, MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_SELF, &child,
                   MPI_ERRCODES_IGNORE);
    MPI_Recv(pml, sizeof pml, MPI_CHAR, 0, 0, child, MPI_STATUS_IGNORE);
    printf("child's pml %s\n", pml);
    MPI_Comm_disconnect(&child);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    char pml[NAME_SIZE] = "unknown";
    dl_iterate_phdr(note_pml, pml);

    MPI_Comm parent;
    MPI_Comm_get_parent(&parent);
    if (parent != MPI_COMM_NULL) {
        MPI_Send(pml, sizeof pml, MPI_CHAR, 0, 0, parent);
        MPI_Comm_disconnect(&parent);
    } else {
        if (argc > 1 && strcmp(argv[1], "spawn") == 0)
            spawn_child(argv[0]);
        else
            use_windows();
        printf("pml %s\n", pml);
    }
    MPI_Finalize();
}
