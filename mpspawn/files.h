#ifndef MPSPAWN_FILES_H
#define MPSPAWN_FILES_H

/* Raises the limit on open files as far as it goes. If that is too low for count things, named in
 * the plural, with so many files each, it explains and returns false. */
bool files_allow(int count, const char *things, int each);

#endif
