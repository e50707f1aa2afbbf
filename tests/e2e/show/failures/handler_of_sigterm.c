// signal
#include <signal.h>
#include <unistd.h>

static void clean_up(int number) {
    signal(number, SIG_DFL);
    raise(number);
}

int main(void) {
    sigaction(SIGTERM, &(struct sigaction){.sa_handler = clean_up, .sa_flags = SA_NODEFER}, NULL);
    kill(getpid(), SIGTERM); // @failure
}
