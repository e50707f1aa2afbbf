// /proc/self/mem and process_vm_writev reach all of the program's memory, and nothing else.
#include "check.h"

int main(void) {
    int memory = OK(open("/proc/self/mem", O_RDWR));
    char byte, *pages = map_pages(2, RW), *edge = pages + PAGE, *shared = map_shared_page();
    for (long unmapped = 0x6c000000; unmapped < 0x7c000000; unmapped += 0x4000000) {
        struct iovec here = {&byte, 1}, there = {(void *)unmapped, 1};
        FAILS(pwrite(memory, "z", 1, unmapped), EIO);
        FAILS(pread(memory, &byte, 1, unmapped), EIO);
        FAILS(process_vm_writev(getpid(), &here, 1, &there, 1, 0), EFAULT);
    }

    OK(munmap(edge, PAGE));
    OK(lseek(memory, (off_t)edge - 3, SEEK_SET));
    CHECK_EQ(writev(memory, (struct iovec[]){{"a", 1}, {"bcde", 4}}, 2), 3);
    CHECK_EQ(lseek(memory, 0, SEEK_CUR), edge);
    CHECK(!memcmp(edge - 3, "abc", 3));

    CHECK_EQ(pwrite(memory, "s", 1, (off_t)shared), 1);
    CHECK_EQ(*shared, 's');
    shared[1] = 't';
    CHECK_EQ(pread(memory, &byte, 1, (off_t)shared + 1), 1);
    CHECK_EQ(byte, 't');

    // It fails at the second page of its source, and has written the first.
    char *target = map_pages(2, RW);
    FAILS(pwrite(memory, pages, 2 * PAGE, (off_t)target), EFAULT);
    CHECK(!memcmp(target + PAGE - 3, "abc", 3));

    // A hardened kernel refuses this.
    OK(mprotect(pages, PAGE, PROT_NONE));
    bool forced = pwrite(memory, "f", 1, (off_t)pages) == 1;
    OK(mprotect(pages, PAGE, RW));
    CHECK_EQ(*pages, forced ? 'f' : 0);
    FAILS(pwrite(OK(open("/proc/self/mem", O_RDONLY)), "z", 1, (off_t)pages), EBADF);
    return passed();
}
