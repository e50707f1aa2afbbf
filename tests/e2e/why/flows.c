// Each scenario hands a value to `look`, so that `look#N value` asks about it.
#include <fcntl.h>
#include <math.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define APART __attribute__((noipa))

APART void look(long value) { __asm__ volatile("" : : "r"(value) : "memory"); }
APART long opaque(long value) { return value; }

APART long triple(long n) {
    return n * 3; // @triple
}

APART void arithmetic(char **argv) {
    long used = atol(argv[1]);
    long unused = opaque(atol(argv[2]) + 1); // @unused
    long result = opaque(triple(used) + 5); // @result
    opaque(unused);
    look(result);
}

char first[4096], second[4096], third[4096];

APART void copies(void) {
    size_t length = fread(first, 1, sizeof first, stdin); // @fread
    memcpy(second + 7, first + 100, opaque(length - 100)); // @memcpy
    memmove(second + 8, second + 7, opaque(300)); // @memmove
    second[opaque(41)] = '!'; // @neighbour
    strcpy(third, second + 20); // @strcpy
    look(third[20]);
}

APART void environment(void) {
    look(getenv("LEVEL")[1] - '0');
}

APART void files(void) {
    int file = open("data.txt", O_RDONLY), number;
    lseek(file, 10, SEEK_SET);
    opaque(read(dup(file), &number, 2));
    opaque(read(file, &number, sizeof number)); // @read
    look(number);
    const char *mapped = mmap(0, 4096, PROT_READ, MAP_PRIVATE, file, 0);
    look(mapped[21]);
}

int mode;

APART void choose(const char *word) {
    if (word[1] == 'x') // @test
        mode = 7; // @mode
    if (word[0] == 'a') // @other
        opaque(0);
}

long shared;

void *work(void *text) {
    shared = atol(text) * 2; // @worker
    return 0;
}

APART void threads(char *text) {
    pthread_t thread;
    pthread_create(&thread, 0, work, text);
    pthread_join(thread, 0);
    look(shared);
}

APART void floating(char *text) {
    double side = atol(text) * 0.5; // @side
    long double area = (long double)pow(side, opaque(2)) * 4; // @area
    look(area);
}

long caught;
jmp_buf escape;

void on_signal(int number) {
    caught = opaque(40) + 2; // @handler
}

APART void fail(long code) {
    if (code > 3) // @leave
        longjmp(escape, code);
}

APART void jumps(char *text) {
    long before = triple(atol(text));
    signal(SIGUSR1, on_signal);
    raise(SIGUSR1);
    look(before + caught);
    int code = setjmp(escape);
    if (code == 0)
        fail(opaque(8) + 1); // @code
    look(code);
}

APART void forked(char *text) {
    long inherited = opaque(atol(text) + 100); // @inherited
    if (fork() == 0) {
        look(inherited + 1); // @child
        _exit(0);
    }
    wait(0);
}

int main(int argc, char **argv) {
    arithmetic(argv);
    copies();
    environment();
    files();
    choose(argv[3]);
    look(mode);
    threads(argv[2]);
    floating(argv[1]);
    jumps(argv[1]);
    forked(argv[2]);
    long printed = triple(atol(argv[2])); // @printed
    printf("%s is %ld\n", argv[3], printed); // @printf
    if (strcmp(argv[3], "axis") != 0) // @compare
        exit(3); // @exit
    return 0;
}
