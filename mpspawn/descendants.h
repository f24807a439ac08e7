/* Every process below this one, whatever group or session it has moved to. */
#ifndef MPSPAWN_DESCENDANTS_H
#define MPSPAWN_DESCENDANTS_H

/* Makes us the parent of those whose own parent dies. */
void descendants_adopt(void);

void descendants_signal(int number);

/* Returns when they are gone. */
void descendants_kill(void);

#endif
