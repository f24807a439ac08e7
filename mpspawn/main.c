/* mpspawn: starts the ranks of a job.
 *
 *     front ---- socket ---- supervisor -- ranks on this host
 *           \--- ssh ------- supervisor -- ranks on another
 */
#include "mpspawn/front.h"
#include "mpspawn/options.h"
#include "mpspawn/supervisor.h"
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

/* Otherwise one of our sockets could become a rank's standard output. */
static void fill_standard_descriptors(void)
{
    int fd;
    do
        fd = open("/dev/null", O_RDWR);
    while (fd >= 0 && fd <= STDERR_FILENO);
    close(fd);
}

int main(int argc, char **argv)
{
    fill_standard_descriptors();
    if (argc == 2 && strcmp(argv[1], SUPERVISE_OPTION) == 0)
        supervise_remotely();
    return front_run(options_parse(argc, argv));
}
