/* Every process below this one, whatever group or session it has moved to. */
#ifndef MPSPAWN_DESCENDANTS_H
#define MPSPAWN_DESCENDANTS_H

/* Makes us the parent of those whose own parent dies. */
void descendants_adopt(void);

/* These two return false, and do nothing, if /proc does not list them. */
bool descendants_signal(int number);
/* Returns when they are gone. */
bool descendants_kill(void);

#endif
