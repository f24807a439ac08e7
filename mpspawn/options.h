/* mpspawn's command line. */
#ifndef MPSPAWN_OPTIONS_H
#define MPSPAWN_OPTIONS_H

#include "mpspawn/plan.h"

/* How we are called on other hosts. */
#define SUPERVISE_OPTION "--supervise"

/* Exits after --help or bad usage. */
const struct plan *options_parse(int argc, char **argv);

#endif
