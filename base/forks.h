/* Keeps sockets out of forked children. Peers learn of a process's end when its sockets close, and
 * a child that lives on without calling exec would hold them open. */
#ifndef BASE_FORKS_H
#define BASE_FORKS_H

/* Returns fd, which may be -1, and keeps errno. Without memory, children inherit it after all. */
int close_in_children(int fd);
/* close_fd, for such a descriptor. */
void close_everywhere(int *fd);

#endif
