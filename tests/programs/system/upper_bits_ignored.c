// The kernel ignores the upper half of a vector's count and of a request.
#include "check.h"
#include <net/if.h>

#define UPPER (1L << 32)

int main(void) {
    int ends[2];
    char text[5] = {};
    OK(pipe(ends));
    write_text(ends[1], "four");
    // Not on older kernels, though.
    long got = syscall(SYS_readv, ends[0], &(struct iovec){text, 4}, UPPER | 1);
    if (machine_has(got == 4, "a readv that ignores the upper half")) CHECK_STR(text, "four");

    struct ifreq found[4] = {};
    struct ifconf list = {sizeof found, {(char *)found}};
    OK(syscall(SYS_ioctl, OK(socket(AF_INET, SOCK_DGRAM, 0)), UPPER | SIOCGIFCONF, &list));
    if (machine_has(list.ifc_len != 0, "a network interface")) CHECK(found[0].ifr_name[0]);
    return passed();
}
