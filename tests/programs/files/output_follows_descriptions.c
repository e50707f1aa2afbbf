// Standard output is whatever leads to the same open file, not whatever has the number 1.
#include "check.h"

int main(void) {
    int saved = OK(dup(STDOUT_FILENO));
    OK(dup2(create_file("file", 0), STDOUT_FILENO));
    say("to the file, not the output");
    write_text(saved, "through a duplicate\n");
    OK(dup2(STDERR_FILENO, STDOUT_FILENO));
    say("to standard error");
    int high = OK(fcntl(saved, F_DUPFD_CLOEXEC, 100));
    OK(close(saved));
    CHECK_EQ(create_file("other", 0), saved);
    write_text(saved, "to a file with a reused number\n");
    CHECK_EQ(writev(high, (struct iovec[]){{"in two ", 7}, {"parts\0\xff\n", 8}}, 2), 15);
    return 0;
}
