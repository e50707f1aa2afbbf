// The program of the stored traces. It needs no libc, which keeps them small, and it makes most
// kinds of event. With an argument it takes the wrong branch, and still exits 0.
#include <sys/syscall.h>

static long call(long number, long a, long b, long c, long d, long e) {
    register long r10 asm("r10") = d, r8 asm("r8") = e, r9 asm("r9") = 0;
    asm volatile("syscall"
                 : "+a"(number)
                 : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                 : "rcx", "r11", "memory");
    return number;
}

#define SAY(text) call(SYS_write, 1, (long)text, sizeof text - 1, 0, 0)

void restore(void);
asm("restore: mov $15, %eax\n syscall\n"
    ".globl _start\n_start: mov (%rsp), %rdi\n call begin");

static void on_signal(int number) {
    SAY("signal\n");
}

static void take_a_signal(void) {
    long action[4] = {(long)on_signal, 0x04000000, (long)restore, 0};
    call(SYS_rt_sigaction, 10, (long)action, 0, 8, 0);
    call(SYS_kill, call(SYS_getpid, 0, 0, 0, 0, 0), 10, 0, 0, 0);
}

static void share_memory_with_a_child(void) {
    volatile char *shared = (char *)call(SYS_mmap, 0, 4096, 3, 0x21, -1);
    if (call(SYS_fork, 0, 0, 0, 0, 0) == 0) {
        *shared = 1;
        SAY("child\n");
        call(SYS_exit_group, 0, 0, 0, 0, 0);
    }
    call(SYS_wait4, -1, 0, 0, 0, 0);
    if (*shared)
        SAY("shared\n");
}

// The low bits of these go into a register, whose digest the next event checks.
static void ask_the_processor(void) {
    union { float number; int bits; } root = {0.7f};
    union { long double number; long bits; } sine = {0.7L};
    asm("rsqrtss %0, %0" : "+x"(root.number));
    asm("fsin" : "+t"(sine.number));
    call(SYS_getpid, root.bits, sine.bits, __builtin_ia32_rdtsc(), 0, 0);
}

// Enough unpredictable branches that a pack keeps only their digest.
static unsigned long toss_coins(void) {
    unsigned long state = 1, heads = 0;
    for (int toss = 0; toss < 400000; toss++) {
        state = state * 6364136223846793005 + 1442695040888963407;
        if (state >> 63)
            heads++;
    }
    return heads;
}

void begin(long count) {
    take_a_signal();
    share_memory_with_a_child();
    ask_the_processor();
    toss_coins();
    if (count > 1) // @divergence
        SAY("wrong\n");
    else
        SAY("right\n");
    call(SYS_exit_group, 0, 0, 0, 0, 0);
}
