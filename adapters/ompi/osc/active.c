/* Synchronisation in which the target takes part: fence, and post, start, complete and wait.
 * Ranks tell each other by tagged messages, each of which carries an MPI error code. */
#include "adapters/ompi/osc/window.h"

enum news { NEWS_FENCE, NEWS_POST, NEWS_COMPLETE };

static skua_tag tag_for(const struct target *receiver, enum news news)
{
    return (skua_tag){ receiver->card.serial, WINDOW_TAG | news };
}

static int tell(struct window *window, int rank, enum news news, int error)
{
    skua_epaddr *peer = window_peer(window, rank);
    skua_tag tag = tag_for(&window->targets[rank], news);
    skua_err err = SKUA_ERR_UNREACHABLE;
    while (peer && (err = skua_mq_send_copy(peer, tag, &error, sizeof error)) == SKUA_AGAIN)
        pml_progress();
    return pml_failure(err);
}

static skua_match match_for(struct window *window, int rank, enum news news)
{
    return (skua_match){ window_peer(window, rank),
                         tag_for(&window->targets[window->rank], news),
                         { UINT64_MAX, UINT32_MAX } };
}

/* Returns what the rank said, or why it cannot. */
static int hear(struct window *window, int rank, enum news news)
{
    int error = MPI_SUCCESS;
    skua_recv recv = { match_for(window, rank, news), &error, .capacity = sizeof error };
    skua_req req;
    skua_err err = recv.match.source ? skua_mq_irecv(pml.ep, &recv, &req) : SKUA_ERR_UNREACHABLE;
    if (err)
        return pml_failure(err);
    for (unsigned polls = 1; !skua_mq_test(&req); polls++)
        pml_poll(polls);
    return req.status.error ? mpi_error(req.status.error) : error;
}

/* A dissemination barrier. It goes on after an error, so that every rank learns of a death and
 * none waits for a rank that has given up. */
int window_barrier(struct window *window)
{
    int error = MPI_SUCCESS;
    for (long step = 1, ranks = window->ranks; step < ranks; step *= 2) {
        int told = tell(window, (int)((window->rank + step) % ranks), NEWS_FENCE, error);
        int heard = hear(window, (int)((window->rank + ranks - step) % ranks), NEWS_FENCE);
        error = first_error(error, first_error(told, heard));
    }
    return error;
}

int window_fence(int mode, ompi_win_t *win)
{
    struct window *window = window_of(win);
    bool shared = window_is_shared(window);
    if (!shared && (window->locks_held || window->access.is_open || window->exposure.is_open))
        return refuse(MPI_ERR_RMA_SYNC, "MPI_Win_fence was called inside another kind of epoch");
    int error = window_flush_all(win);
    window->open_to_all = shared || !(mode & MPI_MODE_NOSUCCEED);
    return first_error(error, window_barrier(window));
}

/* ---- Groups ---- */

void partners_forget(struct partners *partners)
{
    if (partners->group)
        OBJ_RELEASE(partners->group);
    free(partners->ranks);
    *partners = (struct partners){};
}

static int partners_choose(struct partners *partners, ompi_group_t *group, ompi_win_t *win)
{
    if (likely(group == partners->group))
        return MPI_SUCCESS;
    partners_forget(partners);
    int count = ompi_group_size(group);
    partners->ranks = calloc((size_t)count + 1, sizeof *partners->ranks);
    if (!partners->ranks)
        return MPI_ERR_NO_MEM;
    for (int i = 0; i < count; i++) {
        ompi_group_translate_ranks(group, 1, &i, win->w_group, &partners->ranks[i]);
        if (partners->ranks[i] == MPI_UNDEFINED)
            return refuse(MPI_ERR_GROUP, "rank %d of the group has no part in the window", i);
    }
    OBJ_RETAIN(group);
    partners->group = group;
    partners->count = count;
    return MPI_SUCCESS;
}

/* ---- The origin ---- */

int window_start(ompi_group_t *group, int mode, ompi_win_t *win)
{
    struct window *window = window_of(win);
    struct partners *access = &window->access;
    if (access->is_open || window->locks_held)
        return refuse(MPI_ERR_RMA_SYNC, "MPI_Win_start was called inside an access epoch");
    int error = partners_choose(access, group, win);
    access->is_open = !error;
    for (int i = 0; i < access->count; i++) {
        window->targets[access->ranks[i]].hold = HOLD_STARTED;
        if (!(mode & MPI_MODE_NOCHECK))
            error = first_error(error, hear(window, access->ranks[i], NEWS_POST));
    }
    return error;
}

/* The news travels right behind the data, so neither side waits for a round trip. */
int window_complete(ompi_win_t *win)
{
    struct window *window = window_of(win);
    struct partners *access = &window->access;
    if (!access->is_open)
        return refuse(MPI_ERR_RMA_SYNC, "MPI_Win_complete was called without MPI_Win_start");
    access->is_open = false;
    int error = MPI_SUCCESS;
    for (int i = 0; i < access->count; i++) {
        struct target *target = &window->targets[access->ranks[i]];
        target->hold = HOLD_NONE;
        if (target->uses_engine)
            error = first_error(error, pml_failure(skua_rma_fence(pml.ep, target->peer)));
        error = first_error(error, tell(window, access->ranks[i], NEWS_COMPLETE, MPI_SUCCESS));
    }
    for (int i = 0; i < access->count; i++)
        if (window->targets[access->ranks[i]].uses_engine)
            error = first_error(error, window_flush_local(access->ranks[i], win));
    return error;
}

/* ---- The target ---- */

int window_post(ompi_group_t *group, int mode, ompi_win_t *win)
{
    struct window *window = window_of(win);
    struct partners *exposure = &window->exposure;
    if (exposure->is_open)
        return refuse(MPI_ERR_RMA_SYNC, "MPI_Win_post was called inside an exposure epoch");
    int error = partners_choose(exposure, group, win);
    exposure->is_open = !error;
    window->completed = 0;
    for (int i = 0; i < exposure->count && !(mode & MPI_MODE_NOCHECK); i++)
        error = first_error(error, tell(window, exposure->ranks[i], NEWS_POST, MPI_SUCCESS));
    return error;
}

static int never_posted(void)
{
    return refuse(MPI_ERR_RMA_SYNC, "there is no MPI_Win_post to wait for");
}

int window_wait(ompi_win_t *win)
{
    struct window *window = window_of(win);
    struct partners *exposure = &window->exposure;
    if (!exposure->is_open)
        return never_posted();
    int error = MPI_SUCCESS;
    for (int i = 0; i < exposure->count; i++)
        error = first_error(error, hear(window, exposure->ranks[i], NEWS_COMPLETE));
    exposure->is_open = false;
    return error;
}

int window_test(ompi_win_t *win, int *done)
{
    struct window *window = window_of(win);
    struct partners *exposure = &window->exposure;
    if (!exposure->is_open)
        return never_posted();
    opal_progress();
    for (; window->completed < exposure->count; window->completed++) {
        skua_match match = match_for(window, exposure->ranks[window->completed], NEWS_COMPLETE);
        if (match.source && skua_mq_probe(pml.ep, &match, nullptr) == SKUA_AGAIN)
            break;
    }
    *done = window->completed == exposure->count;
    return *done ? window_wait(win) : MPI_SUCCESS;
}
