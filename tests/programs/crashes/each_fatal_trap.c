// Each kind of trap kills with its own signal, even when that signal is blocked or ignored.
#include "check.h"

static HANDLER(never_runs) { _exit(1); }

static void trap(int number) {
    if (number == SIGILL) asm volatile("ud2");
    if (number == SIGTRAP) asm volatile("int3");
    if (number == SIGFPE) asm volatile("xor %%ecx, %%ecx; div %%ecx" : : : "rax", "rcx", "rdx");
    if (number == SIGSEGV) asm volatile("movb $0, 0");
    if (number == SIGBUS) *(volatile char *)map_file(create_file("empty", 0), 1, RW, MAP_PRIVATE);
}

int main(void) {
    int numbers[] = {SIGILL, SIGTRAP, SIGFPE, SIGSEGV, SIGBUS};
    for (int i = 0; i < COUNT(numbers); i++) {
        for (int way = 0; way < 3; way++) {
            pid_t child = OK(fork());
            if (child == 0) {
                if (way == 1) signal(numbers[i], SIG_IGN);
                if (way == 2) on_signal(numbers[i], never_runs, 0);
                if (way == 2) mask_signal(SIG_BLOCK, numbers[i]);
                trap(numbers[i]);
                _exit(2);
            }
            CHECK_KILLED(child, numbers[i]);
        }
    }
    return passed();
}
