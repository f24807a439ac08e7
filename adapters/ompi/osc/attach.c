/* A dynamic window is the whole address space, of which only what is attached may be reached. */
#include "adapters/ompi/osc/window.h"
#include <search.h>

struct range {
    uint64_t start, end;
};

/* Ranges that overlap are equal. */
static int by_place(const void *left, const void *right)
{
    const struct range *a = left, *b = right;
    return (a->start >= b->end) - (a->end <= b->start);
}

static struct range *range_at(struct window *window, uint64_t address)
{
    struct range **found =
        tfind(&(struct range){ address, address + 1 }, &window->attached, by_place);
    return found ? *found : nullptr;
}

bool window_covers(void *context, uint64_t address, uint64_t length)
{
    for (uint64_t end = address + length; address < end;) {
        const struct range *range = range_at(context, address);
        if (!range)
            return false;
        address = range->end;
    }
    return true;
}

static int add_range(struct window *window, struct range wanted)
{
    if (wanted.start == wanted.end) {
        window->attached_empty++;
        return MPI_SUCCESS;
    }
    struct range *range = malloc(sizeof *range);
    if (!range)
        return MPI_ERR_NO_MEM;
    *range = wanted;
    struct range **found = tsearch(range, &window->attached, by_place);
    if (found && *found == range)
        return MPI_SUCCESS;
    free(range);
    return found ? refuse(MPI_ERR_RMA_ATTACH, "the memory overlaps some that is already attached")
                 : MPI_ERR_NO_MEM;
}

static int remove_range(struct window *window, uint64_t start)
{
    struct range *range = range_at(window, start);
    if (range && range->start == start) {
        tdelete(range, &window->attached, by_place);
        free(range);
    } else if (window->attached_empty) {
        window->attached_empty--;
    } else {
        return refuse(MPI_ERR_BASE, "no memory is attached at %p", (void *)start);
    }
    return MPI_SUCCESS;
}

static int wrong_flavor(void)
{
    return refuse(MPI_ERR_RMA_FLAVOR, "the window is not from MPI_Win_create_dynamic");
}

int window_attach(ompi_win_t *win, void *base, size_t size)
{
    if (!window_is_dynamic(window_of(win)))
        return wrong_flavor();
    if (size > PTRDIFF_MAX - (uintptr_t)base)
        return refuse(MPI_ERR_SIZE, "cannot attach %td bytes", (ptrdiff_t)size);
    skua_ep_lock(pml.ep);
    int error =
        add_range(window_of(win), (struct range){ (uintptr_t)base, (uintptr_t)base + size });
    skua_ep_unlock(pml.ep);
    return error;
}

int window_detach(ompi_win_t *win, const void *base)
{
    if (!window_is_dynamic(window_of(win)))
        return wrong_flavor();
    skua_ep_lock(pml.ep);
    int error = remove_range(window_of(win), (uintptr_t)base);
    skua_ep_unlock(pml.ep);
    return error;
}
