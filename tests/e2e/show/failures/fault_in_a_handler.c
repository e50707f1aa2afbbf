// signal
#include <signal.h>

static void handle(int number) {
    *(volatile int *)8 = number; // @failure
}

int main(void) {
    signal(SIGUSR1, handle);
    raise(SIGUSR1);
}
