// Each private mapping shows its file as it was then, though the file is rewritten or deleted.
#include "check.h"

int main(void) {
    int fd = create_file("file", 0);
    CHECK_EQ(pwrite(fd, "first", 5, PAGE), 5);
    char *view = OK(mmap(NULL, PAGE, RW, MAP_PRIVATE, fd, PAGE));
    CHECK_STR(view, "first");
    view[0] = 'F';
    CHECK_STR(map_file(fd, 2, PROT_READ, MAP_PRIVATE) + PAGE, "first");

    // The same inode, size and modification time, with other contents.
    struct stat before;
    OK(fstat(fd, &before));
    CHECK_EQ(pwrite(fd, "other", 5, PAGE), 5);
    OK(futimens(fd, (struct timespec[]){before.st_atim, before.st_mtim}));
    OK(unlink("file"));
    CHECK_STR(map_file(fd, 2, PROT_READ, MAP_PRIVATE) + PAGE, "other");
    CHECK_STR(view, "First");

    char *late = map_file(fd, 2, PROT_NONE, MAP_PRIVATE);
    OK(close(fd));
    OK(mprotect(late, 2 * PAGE, PROT_READ));
    CHECK_STR(late + PAGE, "other");
    int zeros = OK(open("/dev/zero", O_RDONLY));
    CHECK(all_bytes_are(map_file(zeros, 2, RW, MAP_PRIVATE), 0, 2 * PAGE));
    return passed();
}
