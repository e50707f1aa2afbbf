// signal
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>

static char *page;
static void mend(int number, siginfo_t *info, void *context) {
    if (info->si_addr != page) abort();
    mprotect(page, 4096, PROT_WRITE);
}

int main(void) {
    page = mmap(NULL, 8192, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = mend, .sa_flags = SA_SIGINFO}, NULL);
    page[0] = 1;
    page[4096] = 1; // @failure
}
