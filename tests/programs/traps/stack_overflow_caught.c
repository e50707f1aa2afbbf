// The main stack overflows near its limit, and a handler on an alternate stack recovers.
#include "check.h"

static sigjmp_buf recovered;
static char *volatile deepest;

void recurse_forever(void);
ASSEMBLY(recurse_forever, "sub $248, %rsp; call recurse_forever");

static HANDLER(recover) {
    deepest = info->si_addr;
    CHECK_EQ(deepest, SAVED(RSP) - 8);
    siglongjmp(recovered, 1);
}

int main(void) {
    struct rlimit limit;
    OK(getrlimit(RLIMIT_STACK, &limit));
    use_alternate_stack(0);
    on_signal(SIGSEGV, recover, SA_ONSTACK);
    if (!sigsetjmp(recovered, 1)) recurse_forever();
    rlim_t used = (char *)&limit - deepest;
    CHECK(used <= limit.rlim_cur && used > limit.rlim_cur / 4 * 3);
    return passed();
}
