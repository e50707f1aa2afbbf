// Descriptors get their native numbers, and none of the recorder's shows, by number or in /proc.
#include "check.h"
#include <dirent.h>

int main(void) {
    struct rlimit limit;
    OK(getrlimit(RLIMIT_NOFILE, &limit));
    say("limits %lu %lu", limit.rlim_cur, limit.rlim_max);
    for (int i = 0; i < 3; i++) say("opened %d", OK(open("/dev/null", O_RDONLY)));
    DIR *listing = opendir("/proc/self/fd");
    for (struct dirent *entry; (entry = readdir(listing));) say("listed %s", entry->d_name);
    closedir(listing);
    for (int fd = 0; fd < 1100; fd++)
        if (fcntl(fd, F_GETFD) != -1) say("open %d", fd);
    return 0;
}
