// A private mapping of a huge file works as any other, though only touched pages are recorded.
#include "faults.h"

#define GIB (1L << 30)
#define SIZE (200 * GIB)

static int fd;

static void put(long offset, const char *text) {
    CHECK_EQ(pwrite(fd, text, strlen(text), offset), strlen(text));
}

static char *map(long length, int protection) {
    int reader = OK(open("huge", O_RDONLY));
    char *view = OK(mmap(NULL, length, protection, MAP_PRIVATE | MAP_NORESERVE, reader, 0));
    OK(close(reader));
    return view;
}

static void given_to_the_kernel(void) {
    char *view = map(SIZE, RW), copy[16] = {};
    CHECK_EQ(write(STDOUT_FILENO, view + 2 * GIB - 3, 7), 7);
    OK(access(view + 3 * GIB - 2, F_OK));
    int ends[2];
    OK(pipe(ends));
    struct iovec parts[] = {{view + 4 * GIB, 4}, {view + 5 * GIB, 4}};
    CHECK_EQ(writev(ends[1], parts, 2), 8);
    CHECK_EQ(read(ends[0], view + 6 * GIB - 4, 8), 8);
    CHECK_STR(view + 6 * GIB - 4, "fourfive!");
    // A string instruction that starts in open pages and runs into closed ones.
    char *from = view + 7 * GIB - 2, *to = copy;
    long count = 7;
    load(from);
    asm volatile("rep movsb" : "+S"(from), "+D"(to), "+c"(count) : : "memory");
    CHECK_STR(copy, "crosses");
    int memory = OK(open("/proc/self/mem", O_RDWR));
    OK(lseek(memory, (long)view + 10 * GIB, SEEK_SET));
    CHECK_EQ(write(memory, "T", 1), 1);
    CHECK_EQ(pread(memory, copy, 8, (long)view + 11 * GIB), 8);
    CHECK(!strcmp(view + 10 * GIB, "Ten") && !strcmp(copy, "eleven"));
    unsigned char is_resident;
    OK(mincore(view + 9 * GIB, PAGE, &is_resident));
    CHECK(is_resident & 1);
    pid_t child = OK(fork());
    if (!child) _exit(execv("/bin/sh", (char *[]){"sh", "-c", view + 8 * GIB, NULL}));
    CHECK_EXITS(child, 7);
    OK(munmap(view, SIZE));
}

static void protected_and_discarded(void) {
    static char maps[1 << 16];
    char *view = map(16 * GIB, PROT_READ);
    CHECK_FAULTS(store(view + 4 * GIB, 1), SIGSEGV, SEGV_ACCERR);
    read_file("/proc/self/maps", maps, sizeof maps);
    char line[64];
    sprintf(line, "%lx-%lx r--p", (long)view, (long)view + 16 * GIB);
    CHECK(strstr(maps, line));

    OK(mprotect(view + 4 * GIB, 2 * GIB, PROT_NONE));
    CHECK_FAULTS(load(view + 4 * GIB), SIGSEGV, SEGV_ACCERR);
    CHECK_FAULTS(load(view + 5 * GIB), SIGSEGV, SEGV_ACCERR);
    OK(mprotect(view + 4 * GIB, 2 * GIB, RW));
    view[4 * GIB] = 'F', view[5 * GIB] = 'F';
    CHECK_STR(view + 5 * GIB, "Five");
    OK(madvise(view + 5 * GIB, GIB, MADV_DONTNEED));
    CHECK_STR(view + 4 * GIB, "Four");
    CHECK_STR(view + 5 * GIB, "five");

    OK(mprotect(view + 9 * GIB, GIB, RX));
    CHECK_EQ(((int (*)(int))(view + 9 * GIB))(42), 42);
}

static void moved_and_grown(void) {
    char *view = map(PAGE, RW);
    view[1] = 'T';
    view = OK(mremap(view, PAGE, 5 * GIB, MREMAP_MAYMOVE));
    view[4 * GIB] = 'F';
    view = OK(mremap(view, 5 * GIB, 100 * GIB, MREMAP_MAYMOVE));
    CHECK_STR(view, "sTart");
    CHECK_STR(view + 4 * GIB, "Four");
    CHECK_STR(view + 5 * GIB, "five");
    OK(munmap(view, 100 * GIB));
}

int main(void) {
    catch_faults();
    fd = create_file("huge", SIZE);
    put(0, "start");
    put(2 * GIB - 3, "output\n");
    put(3 * GIB - 2, "huge");
    put(4 * GIB, "four");
    put(5 * GIB, "five");
    put(6 * GIB + 4, "!");
    put(7 * GIB - 2, "crosses");
    put(8 * GIB, "exit 7");
    put(9 * GIB, "\x89\xf8\xc3"); // mov eax, edi; ret
    put(10 * GIB, "ten");
    put(11 * GIB, "eleven");
    given_to_the_kernel();
    protected_and_discarded();
    moved_and_grown();

    char *view = map(SIZE, PROT_READ);
    OK(ftruncate(fd, GIB));
    CHECK_FAULTS(load(view + 4 * GIB), SIGBUS, BUS_ADRERR);
    OK(unlink("huge"));
    return passed();
}
