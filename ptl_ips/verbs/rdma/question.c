/* Notes may be lost, so each question is repeated until its answer comes. */
#include "ptl_ips/verbs/rdma/state.h"

constexpr nsec_t FIRST_PATIENCE = 2 * MSEC;
constexpr nsec_t LONGEST_PATIENCE = 128 * MSEC;

void question_init(struct question *question, struct partner *partner)
{
    question->partner = partner;
    list_init(&question->link);
}

bool question_is_open(const struct question *question)
{
    return !list_empty(&question->link);
}

void question_close(struct question *question)
{
    if (!question_is_open(question))
        return;
    struct rdma *rdma = question->partner->rdma;
    lookup_remove(&rdma->question_table, &question->node);
    list_detach(&question->link);
    if (list_empty(&rdma->questions))
        rdma->repeat_at = NEVER;
}

static void send_question(struct question *question, nsec_t now)
{
    struct rdma *rdma = question->partner->rdma;
    verbs_send_note(link_to(question->partner), &question->note, sizeof question->note);
    question->asked_at = now;
    rdma->repeat_at = earlier(rdma->repeat_at, now + question->patience);
}

void question_ask(struct question *question, struct note note)
{
    struct rdma *rdma = question->partner->rdma;
    question_close(question);
    question->node.key = note.serial = ++rdma->serial;
    question->note = note;
    question->patience = FIRST_PATIENCE;
    lookup_add(&rdma->question_table, &question->node);
    list_append(&rdma->questions, &question->link);
    send_question(question, clock_now());
}

void questions_repeat(struct rdma *rdma, nsec_t now)
{
    rdma->repeat_at = NEVER;
    list_each (link, &rdma->questions) {
        struct question *question = container_of(link, struct question, link);
        if (now >= question->asked_at + question->patience) {
            question->patience = earlier(2 * question->patience, LONGEST_PATIENCE);
            send_question(question, now);
        }
        rdma->repeat_at = earlier(rdma->repeat_at, question->asked_at + question->patience);
    }
}

/* A call that has been answered may have waited for its way. */
void rdma_on_ways(struct rdma *rdma)
{
    list_each (link, &rdma->questions) {
        struct question *question = container_of(link, struct question, link);
        if (question->note.type == NOTE_CALL)
            send_question(question, clock_now());
    }
}

void note_answer(struct ptl_link *link, struct note note)
{
    note.type |= NOTE_ANSWER;
    verbs_send_note(link, &note, sizeof note);
}

static void on_answer(struct rdma *rdma, const struct ptl_link *link, const struct note *note)
{
    struct lookup_node *node = lookup_find(&rdma->question_table, note->serial);
    if (!node)
        return;
    struct question *question = container_of(node, struct question, node);
    if (link_to(question->partner) != link || note->type != (question->note.type | NOTE_ANSWER))
        return;
    if (question->note.type == NOTE_CALL)
        lane_on_answer(container_of(question, struct lane, call), &note->end);
    else if (question->note.type == NOTE_PIECE)
        chunk_on_answer(container_of(question, struct chunk, ask), note->piece.rkey);
    else
        question_close(question);
}

static void on_hang_up(struct rdma *rdma, struct ptl_link *link, struct note note)
{
    struct partner *partner = partner_find(rdma, link);
    if (partner)
        docks_drop(partner, note.serial);
    note_answer(link, note);
}

void rdma_on_note(struct rdma *rdma, struct ptl_link *link, const void *bytes, size_t size)
{
    struct note note;
    if (size != sizeof note)
        return;
    memcpy(&note, bytes, sizeof note);
    int cancel = cancel_off();
    if (note.type == NOTE_CALL)
        dock_on_call(rdma, link, note);
    else if (note.type == NOTE_HANG_UP)
        on_hang_up(rdma, link, note);
    else if (note.type == NOTE_PIECE)
        exposure_on_ask(rdma, link, note);
    else
        on_answer(rdma, link, &note);
    cancel_restore(cancel);
}
