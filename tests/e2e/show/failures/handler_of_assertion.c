// assertion
#include <assert.h>
#include <signal.h>
#include <unistd.h>

static void report(int number) { _exit(number); }

int main(int argc, char **argv) {
    signal(SIGABRT, report);
    assert(argc == 5); // @failure
}
