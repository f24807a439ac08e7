/* Spin searches; the steps are those of the compiled C. See model.h. */
c_decl {
\#include "test/model/search.h"
}

/* Two states are the same if their fingerprints are. The level names a saved copy of the state. */
c_track "&search.fingerprint" "sizeof search.fingerprint" "Matched"
c_track "&search.level" "sizeof search.level" "UnMatched"

byte options, choice;
bool broken;

active proctype scheduler()
{
    c_code { now.options = search_start(); };
    do
    :: atomic {
        options > 0 ->
        select(choice : 0 .. options - 1);
        c_code { now.options = search_step(now.choice); now.broken = search.broken; };
        choice = 0;
        assert(!broken)
    }
    :: else -> break
    od
}
