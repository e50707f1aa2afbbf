// Figure 1 of Bodden's "Stateful Breakpoints", in C. Two streams are closed, and one of them is
// then read. A breakpoint on the read stops twice; the monitor stops only at the mistake.
//
//   ttd record -o streams.ttd -- ./streams
//   ttd monitor streams.ttd streams.toml
//   ttd monitor streams.ttd use-after-close

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

static void closeit(int stream) {
    close(stream); // @close
}

static void readit(int is) {
    char byte;
    ssize_t count = read(is, &byte, 1); // @read
    printf("stream %d gave %zd\n", is, count);
}

int main(void) {
    int s = open("/dev/zero", O_RDONLY);
    int s2 = open("/dev/zero", O_RDONLY);

    closeit(s2);
    readit(s); // @fine
    closeit(s);
    readit(s); // @mistake
    return 0;
}
