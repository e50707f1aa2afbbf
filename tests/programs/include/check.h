// Checks and small conveniences for every test program. Output is unbuffered, so it is safe
// across fork, in signal handlers and just before a crash.
#pragma once

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#define PAGE 4096L
#define RW (PROT_READ | PROT_WRITE)
#define RX (PROT_READ | PROT_EXEC)
#define RWX (RW | PROT_EXEC)
#define COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

// Enough loop iterations to fill the branch log several times.
#define MANY_BRANCHES 3000000

__attribute__((format(printf, 1, 2))) static inline void say(const char *format, ...) {
    char line[1024];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    if (length >= (int)sizeof line) length = sizeof line - 1;
    line[length++] = '\n';
    if (write(STDOUT_FILENO, line, length) != length) _exit(98);
}

static inline int passed(void) {
    say("ok");
    return 0;
}

// Guards the checks that need a feature which a machine may lack. If it is missing, the test is
// reported as ignored, provided that all the other checks pass.
static inline bool machine_has(bool is_present, const char *feature) {
    if (!is_present) say("missing feature: %s", feature);
    return is_present;
}

#define CPU_HAS(feature) machine_has(__builtin_cpu_supports(feature), feature)

#define FAIL(format, ...) \
    (dprintf(STDERR_FILENO, "%s:%d: " format "\n", __FILE__, __LINE__, ##__VA_ARGS__), _exit(99))

#define CHECK(condition) ((condition) ? (void)0 : FAIL("%s is false", #condition))

#define CHECK_EQ(actual, expected)                                                           \
    ({                                                                                       \
        long actual_ = (long)(actual), expected_ = (long)(expected);                         \
        if (actual_ != expected_) FAIL("%s is %#lx, not %#lx", #actual, actual_, expected_); \
    })

#define CHECK_STR(actual, expected)                                              \
    ({                                                                           \
        const char *actual_ = (actual), *expected_ = (expected);                 \
        if (!actual_ || strcmp(actual_, expected_))                              \
            FAIL("%s is '%s', not '%s'", #actual, actual_ ?: "null", expected_); \
    })

// The result of a call that must not return -1.
#define OK(call)                                        \
    ({                                                  \
        __typeof__(call) result_ = (call);              \
        if ((long)result_ == -1) FAIL("%s: %m", #call); \
        result_;                                        \
    })

#define FAILS(call, error)                                                        \
    ({                                                                            \
        if ((long)(call) != -1) FAIL("%s succeeded, expected %s", #call, #error); \
        if (errno != (error)) FAIL("%s: %m, expected %s", #call, #error);         \
    })

// Defines a function in assembly. Labels in it can be declared as `extern char label[]`.
#define ASSEMBLY(name, body)                                                 \
    asm(".pushsection .text\n.globl " #name "\n.type " #name ", @function\n" \
        #name ":\n" body "\n.size " #name ", . - " #name "\n.popsection")

static inline void run_branches(long count) {
    asm volatile("1: dec %0; jnz 1b" : "+r"(count) : : "cc", "memory");
}

static inline bool all_bytes_are(const void *memory, int value, size_t length) {
    for (size_t i = 0; i < length; i++)
        if (((const volatile unsigned char *)memory)[i] != (unsigned char)value) return false;
    return true;
}

// Memory

static inline char *map_pages(long count, int protection) {
    return (char *)OK(mmap(NULL, count * PAGE, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

static inline void *map_shared_page(void) {
    return OK(mmap(NULL, PAGE, RW, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
}

static inline char *map_file(int fd, long pages, int protection, int flags) {
    return (char *)OK(mmap(NULL, pages * PAGE, protection, flags, fd, 0));
}

// Files

// A new file of zeros, open for reading and writing.
static inline int create_file(const char *name, long size) {
    int fd = OK(open(name, O_RDWR | O_CREAT | O_TRUNC, 0600));
    OK(ftruncate(fd, size));
    return fd;
}

static inline void write_text(int fd, const char *text) {
    CHECK_EQ(write(fd, text, strlen(text)), strlen(text));
}

static inline void write_file(const char *name, const char *text, mode_t mode) {
    int fd = OK(open(name, O_WRONLY | O_CREAT | O_TRUNC, mode));
    write_text(fd, text);
    OK(close(fd));
}

// Reads a whole file, adds a terminator and returns its length.
static inline long read_file(const char *name, char *buffer, size_t size) {
    int fd = OK(open(name, O_RDONLY));
    long length = 0, got;
    while ((got = OK(read(fd, buffer + length, size - 1 - length))) > 0) length += got;
    buffer[length] = 0;
    OK(close(fd));
    return length;
}

// A token through a pipe orders two threads or processes.
static inline void send_token(int fd) { CHECK_EQ(write(fd, "t", 1), 1); }

static inline void await_token(int fd) {
    char token;
    CHECK_EQ(TEMP_FAILURE_RETRY(read(fd, &token, 1)), 1);
}

// Signals

#define HANDLER(name)                                                                      \
    void name(__attribute__((unused)) int number, __attribute__((unused)) siginfo_t *info, \
              __attribute__((unused)) void *context)

// A register of the interrupted code, inside a HANDLER.
#define SAVED(name) (((ucontext_t *)context)->uc_mcontext.gregs[REG_##name])

static inline void on_signal(int number, void (*handler)(int, siginfo_t *, void *), int flags) {
    struct sigaction action = {};
    action.sa_sigaction = handler;
    action.sa_flags = SA_SIGINFO | flags;
    OK(sigaction(number, &action, NULL));
}

static inline sigset_t set_of(int number) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    return set;
}

// `how` is SIG_BLOCK or SIG_UNBLOCK.
static inline void mask_signal(int how, int number) {
    sigset_t set = set_of(number);
    OK(sigprocmask(how, &set, NULL));
}

static inline bool is_blocked(int number) {
    sigset_t set;
    OK(sigprocmask(SIG_BLOCK, NULL, &set));
    return sigismember(&set, number);
}

static inline bool is_pending(int number) {
    sigset_t set;
    OK(sigpending(&set));
    return sigismember(&set, number);
}

static inline stack_t use_alternate_stack(int flags) {
    stack_t stack = {.ss_sp = map_pages(16, RW), .ss_flags = flags, .ss_size = 16 * PAGE};
    OK(sigaltstack(&stack, NULL));
    return stack;
}

static inline bool is_within(const volatile void *address, stack_t stack) {
    return (uintptr_t)address - (uintptr_t)stack.ss_sp < stack.ss_size;
}

// Threads and processes

#define THREAD(name) void *name(__attribute__((unused)) void *argument)

static inline pthread_t start_thread(void *(*function)(void *), long argument) {
    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, NULL, function, (void *)argument), 0);
    return thread;
}

static inline long join_thread(pthread_t thread) {
    void *result;
    CHECK_EQ(pthread_join(thread, &result), 0);
    return (long)result;
}

// Runs `function` in `count` threads, each given its index, and waits for them.
static inline void run_threads(void *(*function)(void *), int count) {
    pthread_t threads[count];
    for (int i = 0; i < count; i++) threads[i] = start_thread(function, i);
    for (int i = 0; i < count; i++) join_thread(threads[i]);
}

static inline int wait_status(pid_t child, int options) {
    int status;
    CHECK_EQ(TEMP_FAILURE_RETRY(waitpid(child, &status, options)), child);
    return status;
}

#define CHECK_EXITS(child, code) CHECK_EQ(wait_status(child, __WALL), W_EXITCODE(code, 0))
#define CHECK_KILLED(child, number) CHECK_EQ(wait_status(child, __WALL) & ~WCOREFLAG, number)
