// process_vm_readv and process_vm_writev on the program itself copy, or report a bad address.
#include "check.h"

int main(void) {
    char source[] = "source", copy[] = "......", target[] = "......";
    struct iovec from = {source, 3}, bad = {map_pages(1, PROT_NONE), 3};
    CHECK_EQ(process_vm_readv(getpid(), &(struct iovec){copy, 6}, 1, &from, 1, 0), 3);
    CHECK_STR(copy, "sou...");
    CHECK_EQ(process_vm_writev(getpid(), &from, 1, &(struct iovec){target + 3, 3}, 1, 0), 3);
    CHECK_STR(target, "...sou");
    FAILS(process_vm_readv(getpid(), &from, 1, &bad, 1, 0), EFAULT);
    return passed();
}
