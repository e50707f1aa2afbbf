// A program that is executed again runs the code that it has mapped, and not what its earlier
// processes had at those addresses.
// test-library: one.so -DANSWER=1
// test-library: two.so -DANSWER=2
#include "check.h"

#ifdef ANSWER
#define TEXT(number) #number
#define RETURN(number) "mov $" TEXT(number) ", %eax; ret"
// `hop` goes straight to the `answer` of a copy that is mapped a megabyte higher.
ASSEMBLY(answer, "1: " RETURN(ANSWER) "\n.globl hop\nhop: jmp 1b + 0x100000");
#else
#include <dlfcn.h>

#define LOW ((char *)0x200000000000)
#define HIGH (LOW + 0x100000)
enum { HOP = 6, FAULTS = -1 };

static void place(const char *name, char *at, int protection) {
    OK(mmap(at, 2 * PAGE, protection, MAP_PRIVATE | MAP_FIXED, OK(open(name, O_RDONLY)), 0));
}

static int call(char *code) { return ((int (*)(void))code)(); }

static int child(const char *mode, long answer) {
#define IS(name) !strcmp(mode, name)
    if (IS("one")) place("one.so", LOW, RX), place("one.so", HIGH, RX), call(LOW + answer + HOP);
    if (IS("two")) place("two.so", LOW, RX);
    if (IS("not executable")) place("one.so", LOW, PROT_READ);
    if (IS("unmapped again")) place("one.so", LOW, RX), OK(munmap(LOW, 2 * PAGE));
    if (IS("shifted")) place("one.so", LOW - PAGE, RX);
    if (IS("patched")) {
        place("one.so", LOW, RW);
        LOW[answer + 1] = 3;
        OK(mprotect(LOW, 2 * PAGE, RX));
    }
    if (IS("hop to two")) place("two.so", HIGH, RX);
    if (IS("hop to two") || IS("hop to nothing")) {
        place("one.so", LOW, RX);
        return call(LOW + answer + HOP);
    }
    if (IS("generated hop to nothing")) {
        char *page = OK(mmap(LOW - PAGE, PAGE, RWX, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0));
        page[0] = 0xe9;
        memcpy(page + 1, &(int){PAGE + answer - 5}, 4);
        return call(page);
    }
    return call(LOW + answer);
}

static void expect(char *program, char *mode, char *answer, int status) {
    say("%s", mode);
    pid_t process = OK(fork());
    if (!process) OK(execl(program, program, mode, answer, NULL));
    if (status == FAULTS) CHECK_KILLED(process, SIGSEGV);
    else CHECK_EXITS(process, status);
}

int main(int argc, char **argv) {
    if (argc > 1) return child(argv[1], atol(argv[2]));
    Dl_info found;
    CHECK(dladdr(dlsym(dlopen("./two.so", RTLD_NOW), "answer"), &found));
    long offset = (char *)found.dli_saddr - (char *)found.dli_fbase;
    CHECK(offset >= PAGE && offset < 2 * PAGE - 16);
    char answer[24];
    sprintf(answer, "%ld", offset);
    // A file that has only just been written is not trusted to stay the same.
    usleep(50000);

    struct { char *mode; int status; } cases[] = {
        {"two", 2}, {"nothing", FAULTS}, {"not executable", FAULTS}, {"unmapped again", FAULTS},
        {"shifted", FAULTS}, {"patched", 3}, {"hop to two", 2}, {"hop to nothing", FAULTS},
        {"generated hop to nothing", FAULTS},
    };
    for (int i = 0; i < COUNT(cases); i++) {
        for (int again = 0; again < 2; again++) expect(argv[0], "one", answer, 1);
        expect(argv[0], cases[i].mode, answer, cases[i].status);
    }

    // The same name and inode, with other contents.
    for (int again = 0; again < 3; again++) expect(argv[0], "one", answer, 1);
    CHECK_EQ(pwrite(OK(open("one.so", O_WRONLY)), "\4", 1, offset + 1), 1);
    usleep(50000);
    expect(argv[0], "one", answer, 4);

    // The same time stamp too, since only the first write through a mapping sets that.
    char *bytes = map_file(OK(open("one.so", O_RDWR)), 2, RW, MAP_SHARED);
    for (int value = 5; value < 7; value++) {
        bytes[offset + 1] = value;
        usleep(50000);
        for (int again = 0; again < 3; again++) expect(argv[0], "one", answer, value);
    }
    return passed();
}
#endif
