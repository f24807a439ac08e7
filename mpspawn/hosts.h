/* Host lists and host files, in Open MPI's and MPICH's forms. What returns false has explained. */
#ifndef MPSPAWN_HOSTS_H
#define MPSPAWN_HOSTS_H

#include <stddef.h>

enum { MAX_RANKS = 4096, MAX_HOSTS = 1024, HOST_NAME_SIZE = 256, USER_NAME_SIZE = 64 };

struct host {
    char name[HOST_NAME_SIZE];
    char user[USER_NAME_SIZE]; /* Or empty. */
    int port;                  /* Or 0. */
    int slots, max_slots;
    bool local; /* It is this host, and needs no ssh. */
};

/* Each host once, in the order of first mention. It starts as all zero. */
struct hosts {
    int count;
    struct host list[MAX_HOSTS];
};

/* Adds the entries of one line, which it cuts up. */
bool hosts_add_line(struct hosts *hosts, char *line);
/* The same for the text of a file. */
bool hosts_add_text(struct hosts *hosts, char *text);
bool hosts_add_file(struct hosts *hosts, const char *path);

void hosts_add_own(struct hosts *hosts);

#endif
