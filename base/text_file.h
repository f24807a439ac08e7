/* Small text files, as people save them. */
#ifndef BASE_TEXT_FILE_H
#define BASE_TEXT_FILE_H

#include <stddef.h>

/* Returns the text, which is the caller's to free. Its lines end in \n whatever the file had, and
 * byte-order marks and no-break spaces are spaces. nullptr is explained, without the path. */
char *text_file_read(const char *path, size_t largest);

#endif
