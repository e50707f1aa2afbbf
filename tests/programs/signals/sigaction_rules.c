// sigaction gives back what was set, never the recorder's handlers, and rejects what Linux rejects.
#include "check.h"

struct kernel_action { void *handler; long flags; void *restorer; uint64_t mask; };
enum { SA_RESTORER = 0x04000000 };

__attribute__((used)) volatile int restorer_ran;
static void handler(int number) { CHECK_EQ(number, SIGUSR1); }

void restorer(void);
ASSEMBLY(restorer, "incl restorer_ran(%rip); mov $15, %eax; syscall");

int main(void) {
    struct kernel_action old, new = {handler, SA_RESTORER | SA_RESTART, restorer, 0x800};
    for (int number = 1; number <= 64; number++) {
        OK(syscall(SYS_rt_sigaction, number, NULL, &old, 8));
        CHECK(old.handler == SIG_DFL || old.handler == SIG_IGN);
    }
    OK(syscall(SYS_rt_sigaction, SIGUSR1, &new, NULL, 8));
    OK(syscall(SYS_rt_sigaction, SIGUSR1, NULL, &old, 8));
    CHECK(!memcmp(&old, &new, sizeof old));
    raise(SIGUSR1);
    CHECK_EQ(restorer_ran, 1);

    FAILS(syscall(SYS_rt_sigaction, SIGKILL, &new, NULL, 8), EINVAL);
    FAILS(syscall(SYS_rt_sigaction, 0, &new, NULL, 8), EINVAL);
    FAILS(syscall(SYS_rt_sigaction, 65, &new, NULL, 8), EINVAL);
    FAILS(syscall(SYS_rt_sigaction, SIGUSR1, &new, NULL, 4), EINVAL);
    FAILS(syscall(SYS_rt_sigprocmask, 77, &new.mask, NULL, 8), EINVAL);
    return passed();
}
