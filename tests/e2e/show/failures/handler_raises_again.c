// signal
#include <signal.h>
#include <stdio.h>

static void report(int number) {
    fputs("crashed\n", stderr);
    signal(number, SIG_DFL);
    raise(number);
}

int main(void) {
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = report, .sa_flags = SA_NODEFER}, NULL);
    int *volatile nowhere = NULL;
    return *nowhere; // @failure
}
