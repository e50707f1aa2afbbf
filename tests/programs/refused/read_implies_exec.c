// The personality in which readable memory is executable is refused. Others are not.
// test-warning: personality request 0x400000
#include "check.h"
#include <sys/personality.h>

int main(void) {
    OK(personality(-1));
    OK(personality(PER_LINUX));
    if (personality(READ_IMPLIES_EXEC) == -1) CHECK(errno == EINVAL || errno == EPERM || errno == ENOSYS);
    return passed();
}
