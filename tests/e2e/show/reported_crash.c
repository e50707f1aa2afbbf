// A crash whose handler ends the process in the way that the argument names.
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *way = "";
static int target, *pointer = &target, wake[2];
static sigjmp_buf reporter;
static int is(const char *name) { return !strcmp(way, name); }

static void *report_elsewhere(void *unused) {
    char byte;
    read(wake[0], &byte, 1);
    _exit(4);
}

static void report(int number) {
    if (!is("loop")) fputs("crashed\n", stderr);
    if (is("abort")) abort();
    if (is("exit")) exit(3);
    if (is("exec")) execlp("false", "false", NULL);
    if (is("kill")) raise(SIGKILL);
    if (is("crash")) *(volatile int *)16 = 0;
    if (is("thread") || is("hang")) {
        write(wake[1], "", 1);
        for (;;) pause();
    }
    if (is("loop")) return;
    signal(number, SIG_DFL);
    if (is("jump")) siglongjmp(reporter, 1);
    if (is("raise")) raise(number);
}

int main(int argc, char **argv) {
    static char stack[1 << 16];
    pthread_t thread;
    way = argv[1];
    pipe(wake);
    if (is("thread")) pthread_create(&thread, NULL, report_elsewhere, NULL);
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    int flags = argc > 2 ? SA_ONSTACK | SA_NODEFER | SA_RESETHAND : 0;
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = report, .sa_flags = flags}, NULL);
    if (sigsetjmp(reporter, 1)) raise(SIGSEGV);
    if (!is("pass")) pointer = (int *)8; // @cause
    return *pointer; // @failure
}
