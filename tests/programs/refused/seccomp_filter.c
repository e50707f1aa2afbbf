// Installing a seccomp filter, which would bind the recorder too, is refused with a warning.
// test-warning: seccomp
#include "check.h"
#include <linux/filter.h>
#include <linux/seccomp.h>

static bool is_refusal(void) { return errno == ENOSYS || errno == EINVAL || errno == EPERM; }

int main(void) {
    struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    struct sock_fprog filter = {1, &allow};
    OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter) == 0 || is_refusal());
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0 || is_refusal());
    return passed();
}
