// Output that never passes through the program's memory is replayed: sendfile, splice and tee.
#include "check.h"
#include <sys/sendfile.h>

int main(void) {
    int file = create_file("file", 0), ends[2];
    off_t offset = 5;
    write_text(file, "skip sendfile\nsplice\n");
    CHECK_EQ(sendfile(STDOUT_FILENO, file, &offset, 9), 9);
    CHECK_EQ(offset, 14);
    CHECK_EQ(splice(file, &offset, STDOUT_FILENO, NULL, 7, 0), 7);
    CHECK_EQ(offset, 21);

    OK(pipe(ends));
    write_text(ends[1], "twice\n");
    CHECK_EQ(tee(ends[0], STDOUT_FILENO, 6, 0), 6);
    CHECK_EQ(splice(ends[0], NULL, STDOUT_FILENO, NULL, 6, 0), 6);
    FAILS(splice(ends[0], NULL, STDOUT_FILENO, NULL, 6, SPLICE_F_NONBLOCK), EAGAIN);
    FAILS(splice(ends[0], NULL, STDOUT_FILENO, &offset, 6, 0), ESPIPE);
    CHECK_EQ(vmsplice(STDOUT_FILENO, &(struct iovec){"vmsplice\n", 9}, 1, 0), 9);

    off_t from = 5, to = 100;
    CHECK_EQ(copy_file_range(file, &from, create_file("copy", 0), &to, 8, 0), 8);
    CHECK(from == 13 && to == 108);
    return 0;
}
