// A pseudo-terminal's modes, size, line editing, foreground group and interrupt key.
#include "check.h"
#include <termios.h>

int main(void) {
    int master = OK(posix_openpt(O_RDWR | O_NOCTTY));
    OK(grantpt(master));
    OK(unlockpt(master));
    pid_t child = OK(fork());
    if (child) {
        CHECK_EXITS(child, 7);
        return passed();
    }
    OK(setsid());
    int terminal = OK(open(ptsname(master), O_RDWR));
    CHECK_STR(ttyname(terminal), ptsname(master));
    CHECK(tcgetpgrp(terminal) == getpid() && tcgetsid(terminal) == getpid());

    struct termios modes;
    OK(tcgetattr(terminal, &modes));
    CHECK(modes.c_lflag & ICANON);
    modes.c_lflag &= ~ECHO;
    OK(tcsetattr(terminal, TCSADRAIN, &modes));
    char line[16] = "";
    write_text(master, "ax\177b\r");
    CHECK_EQ(read(terminal, line, sizeof line), 3);
    CHECK_STR(line, "ab\n");

    struct winsize size;
    sigset_t interrupt = set_of(SIGINT);
    mask_signal(SIG_BLOCK, SIGWINCH);
    mask_signal(SIG_BLOCK, SIGINT);
    OK(ioctl(master, TIOCSWINSZ, &(struct winsize){.ws_row = 31, .ws_col = 97}));
    OK(ioctl(terminal, TIOCGWINSZ, &size));
    CHECK(size.ws_row == 31 && size.ws_col == 97 && is_pending(SIGWINCH));
    write_text(master, "\3");
    CHECK_EQ(sigwaitinfo(&interrupt, NULL), SIGINT);
    _exit(7);
}
