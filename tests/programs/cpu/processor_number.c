// Every way of asking which core this is replays, as the thread moves from core to core.
// test-output: varies
#include "check.h"
#include <cpuid.h>

int main(void) {
    cpu_set_t allowed, one;
    unsigned a, b, features, d;
    __cpuid_count(7, 0, a, b, features, d);
    OK(sched_getaffinity(0, sizeof allowed, &allowed));
    for (int core = 0, visited = 0; core < CPU_SETSIZE && visited < 4; core++) {
        if (!CPU_ISSET(core, &allowed)) continue;
        visited++;
        CPU_ZERO(&one);
        CPU_SET(core, &one);
        OK(sched_setaffinity(0, sizeof one, &one));
        unsigned by_syscall, node, by_lsl = 0;
        long by_rdpid = 0;
        OK(syscall(SYS_getcpu, &by_syscall, &node, NULL));
        CHECK_EQ(by_syscall, core);
        CHECK_EQ(sched_getcpu(), core);
        asm volatile("lsl %1, %0" : "+r"(by_lsl) : "r"(0x7b) : "cc");
        if (machine_has(features & bit_RDPID, "rdpid")) asm volatile("rdpid %0" : "=r"(by_rdpid));
        say("core %d: lsl %u, rdpid %ld", core, by_lsl, by_rdpid);
    }
    return 0;
}
