// A private mapping of a file is still the file's after mremap has grown it.
#include "faults.h"

static int fd;

static void check_letters(const char *view, int pages) {
    for (int i = 0; i < pages; i++) CHECK(all_bytes_are(view + i * PAGE, 'a' + i, PAGE));
}

static char *grow(char *view, int from, int to) {
    return OK(mremap(view, from * PAGE, to * PAGE, MREMAP_MAYMOVE));
}

static void discard_and_grow(int protection) {
    char *view = grow(map_file(fd, 1, protection, MAP_PRIVATE), 1, 3);
    if (protection & PROT_WRITE) memset(view, 'x', 3 * PAGE);
    OK(madvise(view, 3 * PAGE, MADV_DONTNEED));
    check_letters(view, 3);
    FAILS(madvise(view + PAGE, PAGE, MADV_FREE), EINVAL);
    FAILS(madvise(view + PAGE, PAGE, MADV_WIPEONFORK), EINVAL);

    view = grow(view, 3, 4);
    OK(madvise(view + 2 * PAGE, 2 * PAGE, MADV_DONTNEED));
    check_letters(view, 4);
    // Only pages that were added are left to grow from.
    CHECK(all_bytes_are(grow(view + 3 * PAGE, 1, 2) + PAGE, 'e', PAGE));
}

int main(void) {
    catch_faults();
    static char page[PAGE], maps[1 << 16];
    int writer = create_file("letters", 0);
    for (int i = 0; i < 5; i++) CHECK_EQ(write(writer, memset(page, 'a' + i, PAGE), PAGE), PAGE);
    fd = OK(open("letters", O_RDONLY));

    char *view = grow(map_file(fd, 1, RW, MAP_PRIVATE), 1, 2);
    read_file("/proc/self/maps", maps, sizeof maps);
    CHECK(strstr(maps, "/letters"));

    // Beyond the end of the file there is nothing, until the file grows too.
    view[0] = 'A';
    view = grow(view, 2, 6);
    CHECK(view[0] == 'A' && view[4 * PAGE] == 'e');
    CHECK_FAULTS(load(view + 5 * PAGE), SIGBUS, BUS_ADRERR);
    write_text(writer, "more");
    CHECK_STR(view + 5 * PAGE, "more");

    discard_and_grow(PROT_READ);
    discard_and_grow(RW);
    return passed();
}
