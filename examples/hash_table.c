/* One-sided operations: a hash table that is spread over all ranks. Any rank stores, counts and
 * looks up any key, and the rank that holds it takes no part.
 *
 *     mpspawn -n 4 build/examples/hash_table
 */
#include <err.h>
#include <inttypes.h>
#include <skua_job.h>
#include <stdio.h>

enum { KEYS = 1000, BUCKETS_PER_RANK = 2 * KEYS, NO_KEY = 0, MEMORY_KEY = 1 };
enum { SCATTER = 7919 }; /* A prime, so that neighbouring keys land far apart. */

struct bucket {
    uint64_t key, value, count;
};

static skua_job *job;

static void check(skua_err err)
{
    if (err)
        errx(1, "%s", skua_last_error());
}

/* The buckets in which a key may be, in the order to try them. */
static skua_remote bucket_for(uint64_t key, uint64_t try)
{
    uint64_t all = (uint64_t)skua_job_size(job) * BUCKETS_PER_RANK;
    if (try == all)
        errx(1, "the table is full");
    uint64_t index = (key * SCATTER + try) % all;
    skua_remote at = { .key = MEMORY_KEY,
                       .offset = index % BUCKETS_PER_RANK * sizeof(struct bucket) };
    check(skua_job_peer(job, (int)(index / BUCKETS_PER_RANK), &at.peer));
    return at;
}

static skua_remote field(skua_remote bucket, size_t offset)
{
    bucket.offset += offset;
    return bucket;
}

/* Finds the key's bucket, or takes an empty one. Ranks that race for one agree on who won. */
static skua_remote claim(uint64_t key)
{
    for (uint64_t try = 0, empty = NO_KEY, found;; try++) {
        skua_remote at = bucket_for(key, try);
        check(skua_atomic(&(skua_atomic_op){ at, SKUA_UINT64, SKUA_OP_COMPARE_SWAP, .count = 1,
                                             .operand = &key, .compare = &empty,
                                             .fetched = &found }));
        if (found == NO_KEY || found == key)
            return at;
    }
}

static void store(uint64_t key, uint64_t value)
{
    skua_remote at = field(claim(key), offsetof(struct bucket, value));
    check(skua_put(&(skua_rma){ at, &value, .length = sizeof value }));
}

static void count(uint64_t key)
{
    skua_remote at = field(claim(key), offsetof(struct bucket, count));
    check(skua_atomic(&(skua_atomic_op){ at, SKUA_UINT64, SKUA_OP_ADD, .count = 1,
                                         .operand = &(uint64_t){ 1 } }));
}

/* Gives an empty bucket if the key is not there. */
static struct bucket look_up(uint64_t key)
{
    struct bucket bucket;
    for (uint64_t try = 0;; try++) {
        check(skua_get(&(skua_rma){ bucket_for(key, try), &bucket, .length = sizeof bucket }));
        if (bucket.key == key || bucket.key == NO_KEY)
            return bucket;
    }
}

int main(void)
{
    check(skua_job_join(NULL, &job));
    skua_ep *ep = skua_job_ep(job);
    int rank = skua_job_rank(job), ranks = skua_job_size(job);

    /* With one key agreed for every rank's memory, there is nothing to exchange. */
    skua_mem *buckets;
    skua_mem_opts opts = { .size = sizeof opts, .flags = SKUA_MEM_USE_KEY, .key = MEMORY_KEY };
    check(skua_mem_alloc(ep, BUCKETS_PER_RANK * sizeof(struct bucket), &opts, &buckets));
    check(skua_job_barrier(job));

    /* One rank stores each key's square, and all of them count it. */
    for (uint64_t key = 1; key <= KEYS; key++) {
        if (key % (uint64_t)ranks == (uint64_t)rank)
            store(key, key * key);
        count(key);
    }
    check(skua_rma_flush(ep, NULL, SKUA_FOREVER));
    check(skua_job_barrier(job));

    uint64_t squares = 0, counts = 0;
    for (uint64_t key = 1; key <= KEYS; key++) {
        struct bucket bucket = look_up(key);
        squares += bucket.value == key * key;
        counts += bucket.count;
    }
    printf("rank %d found %" PRIu64 " squares and %s; they were counted %" PRIu64 " times\n", rank,
           squares, look_up(KEYS + 1).key == NO_KEY ? "no strangers" : "a stranger", counts);

    /* The others may still be reading. Leaving waits for them, and then frees the buckets. */
    check(skua_job_leave(job));
}
