// The loopback interface is found by ioctl, including one that writes through a nested pointer.
#include "check.h"
#include <net/if.h>

int main(void) {
    int fd = OK(socket(AF_INET, SOCK_DGRAM, 0));
    struct ifreq request = {.ifr_name = "lo"}, all[64] = {};
    OK(ioctl(fd, SIOCGIFFLAGS, &request));
    CHECK(request.ifr_flags & IFF_LOOPBACK);
    CHECK(if_nametoindex("lo") > 0);
    struct ifconf list = {.ifc_len = sizeof all, .ifc_req = all};
    OK(ioctl(fd, SIOCGIFCONF, &list));
    CHECK(list.ifc_len > 0);
    CHECK_STR(all[0].ifr_name, "lo");
    return passed();
}
