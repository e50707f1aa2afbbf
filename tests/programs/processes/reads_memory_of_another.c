// A process reads another's shared memory and large mapped file, touched or not, in both ways.
#include "check.h"

#define PAGES 3000
static pid_t child;
static int memory;

static long read_remote(void *to, char *from, size_t length) {
    return process_vm_readv(child, &(struct iovec){to, length}, 1, &(struct iovec){from, length}, 1, 0);
}

static void expect(char *at, const char *bytes, long length) {
    char seen[2][16];
    CHECK_EQ(read_remote(seen[0], at, length), length);
    CHECK_EQ(pread(memory, seen[1], length, (off_t)at), length);
    CHECK(!memcmp(seen[0], bytes, length) && !memcmp(seen[1], bytes, length));
}

int main(void) {
    int ready[2], go[2], writer = create_file("data", PAGES * PAGE);
    for (long page = 0; page < PAGES; page += 100) OK(pwrite(writer, "file", 4, page * PAGE));
    char *large = map_file(OK(open("data", O_RDONLY)), PAGES, RW, MAP_PRIVATE), *pages = map_pages(4, RW);
    OK(pipe(ready));
    OK(pipe(go));
    if (!(child = OK(fork()))) {
        close(go[1]);
        OK(mmap(pages + PAGE, 2 * PAGE, RW, MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED, -1, 0));
        memcpy(pages + PAGE - 3, "in both", 7);
        OK(mprotect(pages + 2 * PAGE, PAGE, PROT_NONE));
        memcpy(large + 100 * PAGE, "mine", 4);
        memset(large + 200 * PAGE, 0, 4);
        OK(mprotect(large + 300 * PAGE, PAGE, PROT_NONE));
        OK(mmap(large + 400 * PAGE, PAGE, RW, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0));
        for (int round = 0; round < 500; round++) OK(munmap(map_shared_page(), PAGE));
        send_token(ready[1]);
        await_token(go[0]);
        _exit(0);
    }
    await_token(ready[0]);
    char path[64], seen[8];
    sprintf(path, "/proc/%d/mem", child);
    memory = OK(open(path, O_RDWR));

    expect(pages + PAGE - 3, "in both", 7);
    expect(large, "file", 4);
    expect(large + 100 * PAGE - 2, "\0\0mine", 6);
    expect(large + 200 * PAGE, "\0\0\0\0", 4);
    expect(large + 400 * PAGE, "\0\0\0\0", 4);
    expect(large + 2900 * PAGE, "file", 4);
    CHECK_EQ(read_remote(seen, pages + 2 * PAGE - 3, 8), 3);
    FAILS(read_remote(seen, pages + 2 * PAGE, 8), EFAULT);
    FAILS(read_remote(seen, large + 300 * PAGE, 8), EFAULT);

    CHECK_EQ(pwrite(memory, "ail", 3, (off_t)large + 500 * PAGE + 1), 3);
    expect(large + 500 * PAGE, "fail", 4);
    send_token(go[1]);
    CHECK_EXITS(child, 0);
    return passed();
}
