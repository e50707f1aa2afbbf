// A process writes to another through /proc/PID/mem, while that one waits, spins or is stopped.
// test-chaos
#include "check.h"

static volatile char flag, large[300 * PAGE];
static int ready[2], go[2];

static int memory_of(pid_t process) {
    char path[64];
    sprintf(path, "/proc/%d/mem", process);
    return OK(open(path, O_RDWR));
}

static void set_flag(int memory, char value) { CHECK_EQ(pwrite(memory, &value, 1, (off_t)&flag), 1); }

static void be_child(int parents_memory) {
    send_token(ready[1]);
    await_token(go[0]);
    CHECK(flag == 'w' && all_bytes_are((void *)large, 'l', sizeof large));
    send_token(ready[1]);
    while (flag != 's') {}
    raise(SIGSTOP);
    CHECK_EQ(flag, 't');
    set_flag(parents_memory, 'p');
    CHECK_EQ(flag, 't');
    _exit(0);
}

int main(void) {
    OK(pipe(ready));
    OK(pipe(go));
    int own = memory_of(getpid());
    pid_t child = OK(fork());
    if (!child) be_child(own);

    await_token(ready[0]);
    int memory = memory_of(child);
    char seen = 0, *fill = memset(map_pages(300, RW), 'l', sizeof large);
    set_flag(memory, 'w');
    CHECK_EQ(pwrite(memory, fill, sizeof large, (off_t)large), sizeof large);
    FAILS(pwrite(memory, "z", 1, PAGE), EIO);
    FAILS(pwrite(memory, "z", 1, 0x6c000000), EIO);
    CHECK(pread(memory, &seen, 1, (off_t)&flag) == 1 && seen == 'w');
    struct iovec here = {&seen, 1}, there = {(void *)&large[PAGE], 1};
    CHECK(process_vm_readv(child, &here, 1, &there, 1, 0) == 1 && seen == 'l');
    send_token(go[1]);

    await_token(ready[0]);
    set_flag(memory, 's');
    CHECK(WIFSTOPPED(wait_status(child, WUNTRACED)));
    set_flag(memory, 't');
    OK(kill(child, SIGCONT));
    CHECK_EXITS(child, 0);
    CHECK_EQ(flag, 'p');
    return passed();
}
