// A pointer within a structure cannot lead the kernel to shared memory.
// test-warning: setsockopt with a structure that points to shared memory
#include "check.h"

#include <linux/filter.h>

int main(void) {
    struct sock_fprog program = {1, map_shared_page()};
    *program.filter = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, 0);
    int fd = OK(socket(AF_INET, SOCK_DGRAM, 0));
    if (setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof program)) CHECK_EQ(errno, EFAULT);
    return passed();
}
