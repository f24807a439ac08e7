/* An error together with its explanation, for reporting after other things have happened. */
#ifndef SUBNET_OUTCOME_H
#define SUBNET_OUTCOME_H

#include "base/error.h"
#include <skua_subnet.h>
#include <stdio.h>

struct outcome {
    bool known;
    skua_subnet_err err;
    char why[512];
};

/* The first failure stands. */
static inline void outcome_keep(struct outcome *outcome, skua_subnet_err err)
{
    outcome->known = true;
    if (err && !outcome->err) {
        outcome->err = err;
        snprintf(outcome->why, sizeof outcome->why, "%s", explanation());
    }
}

static inline skua_subnet_err outcome_recall(const struct outcome *outcome)
{
    return outcome->err ? fail(outcome->err, "%s", outcome->why) : SKUA_SUBNET_OK;
}

#endif
