// exit
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>

static sigjmp_buf recovery;
static void recover(int number) { siglongjmp(recovery, 1); }

// The signal's frame is still whole, inside this array.
static void give_up(void) {
    volatile char untouched[32768];
    exit(3); // @failure
}

int main(void) {
    signal(SIGSEGV, recover);
    if (!sigsetjmp(recovery, 1)) *(volatile int *)8 = 1;
    give_up();
}
