/* Lets shmem_finalize and MPI_Finalize come in either order. Left to itself, Open MPI ends MPI in
 * the first, and unloads OpenSHMEM's components in the second, so that whichever follows fails. */
#include "adapters/oshmem/oshmem.h"
#include <link.h>

/* While Open MPI has this set, oshmem_shmem_finalize leaves MPI alone. */
extern int oshmem_shmem_inglobalexit;

static int end_inside_mpi(UNUSED MPI_Comm self, UNUSED int key, UNUSED void *value,
                          UNUSED void *context)
{
    oshmem_shmem_inglobalexit++;
    int error = oshmem_shmem_finalize();
    oshmem_shmem_inglobalexit--;
    return error ? MPI_ERR_OTHER : MPI_SUCCESS;
}

/* MPI_Finalize starts by deleting the attributes of MPI_COMM_SELF. */
bool ending_precede_mpi(void)
{
    int key;
    return !PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, end_inside_mpi, &key, nullptr) &&
           !PMPI_Comm_set_attr(MPI_COMM_SELF, key, nullptr) && !PMPI_Comm_free_keyval(&key);
}

/* The first object is the program, and its first segment has the names that it imports. */
static int look_for_import(struct dl_phdr_info *program, UNUSED size_t size, void *found)
{
    static const char name[] = "MPI_Finalize";
    const ElfW(Phdr) *segment = program->dlpi_phdr;
    while (segment->p_type != PT_LOAD)
        segment++;
    *(bool *)found = memmem((const void *)(program->dlpi_addr + segment->p_vaddr),
                            segment->p_filesz, name, sizeof name);
    return 1;
}

/* For a run that does not reach its MPI_Finalize. */
static void end_mpi_unless_ended(void)
{
    oshmem_shmem_inglobalexit--;
    oshmem_shmem_finalize();
}

void ending_spare_mpi(void)
{
    bool program_ends_mpi = false;
    dl_iterate_phdr(look_for_import, &program_ends_mpi);
    if (program_ends_mpi && atexit(end_mpi_unless_ended) == 0)
        oshmem_shmem_inglobalexit++;
}
