// What the kernel says about the process and the machine replays.
// test-output: varies
#include "check.h"
#include <linux/capability.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>

int main(void) {
    struct utsname names;
    struct sysinfo machine;
    struct rusage usage;
    struct sched_param priority = {-1};
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct capabilities[2];
    uid_t real, effective, saved;
    gid_t groups[256] = {};
    int death_signal = -1;
    OK(uname(&names));
    CHECK_STR(names.machine, "x86_64");
    OK(sysinfo(&machine));
    OK(getrusage(RUSAGE_SELF, &usage));
    OK(sched_getparam(0, &priority));
    OK(syscall(SYS_capget, &header, capabilities));
    OK(getresuid(&real, &effective, &saved));
    CHECK(real == getuid() && effective == geteuid());
    OK(prctl(PR_GET_PDEATHSIG, &death_signal));
    CHECK_EQ(death_signal, 0);
    int group_count = OK(getgroups(COUNT(groups), groups));
    say("%d %d %d %d", getpid(), getppid(), getpgrp(), getpriority(PRIO_PROCESS, 0));
    say("%s %ld %lu %ld", names.release, machine.uptime, machine.freeram, usage.ru_minflt);
    say("%d %x %d %d", priority.sched_priority, capabilities[1].permitted, group_count, groups[0]);
    return 0;
}
