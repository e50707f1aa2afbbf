// Some socket options write more than their length says, or write when they are set. What they
// wrote is printed, so the replay must have it too.
// test-output: varies
#include "check.h"
#include <arpa/inet.h>
#include <net/if.h>

int main(void) {
    enum { FLOWLABEL_MGR = 32 };
    struct {
        struct in6_addr destination;
        uint32_t label;
        uint8_t action, share;
        uint16_t flags, expires, linger;
        uint32_t padding;
    } flow = {IN6ADDR_LOOPBACK_INIT, .share = 1, .flags = 1};
    int ipv6 = socket(AF_INET6, SOCK_DGRAM, 0);
    machine_has(!setsockopt(ipv6, IPPROTO_IPV6, FLOWLABEL_MGR, &flow, sizeof flow), "IPv6 flow labels");
    say("label: %x", flow.label);

    int fd = OK(socket(AF_INET, SOCK_DGRAM, 0));
    struct in_addr group = {inet_addr("232.1.1.1")}, own = {htonl(INADDR_LOOPBACK)};
    struct ip_mreq_source join = {.imr_multiaddr = group, .imr_interface = own, .imr_sourceaddr = own};
    machine_has(!setsockopt(fd, SOL_IP, IP_ADD_SOURCE_MEMBERSHIP, &join, sizeof join), "multicast");
    struct ip_msfilter filter = {group, own, .imsf_numsrc = 1};
    getsockopt(fd, SOL_IP, IP_MSFILTER, &filter, &(socklen_t){IP_MSFILTER_SIZE(0)});
    say("source: %x", filter.imsf_slist[0].s_addr);

    struct group_filter general = {if_nametoindex("lo"), .gf_numsrc = 1};
    memcpy(&general.gf_group, &(struct sockaddr_in){AF_INET, .sin_addr = group}, 16);
    getsockopt(fd, SOL_IP, MCAST_MSFILTER, &general, &(socklen_t){GROUP_FILTER_SIZE(0)});
    say("family: %d", general.gf_slist[0].ss_family);
    return passed();
}
