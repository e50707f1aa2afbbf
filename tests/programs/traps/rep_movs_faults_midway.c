// A `rep movs` that faults shows how far it got, and carries on from there, fault after fault.
#include "check.h"

enum { WORDS = 4 * PAGE / 8 };

extern char the_copy[];
void copy_words(char *to, const char *from, long count);
ASSEMBLY(copy_words, "mov %rdx, %rcx; the_copy: rep movsq; ret");

static char *from, *to;
static volatile int faults;

static HANDLER(allow_next_page) {
    char *page = to + ++faults * PAGE;
    long done = (WORDS - SAVED(RCX)) * 8;
    CHECK_EQ(SAVED(RIP), the_copy);
    CHECK_EQ((long)info->si_addr & -PAGE, page);
    CHECK_EQ(SAVED(RDI), to + done);
    CHECK_EQ(SAVED(RSI), from + done);
    CHECK(done <= faults * PAGE && !memcmp(to, from, done));
    OK(mprotect(page, PAGE, RW));
}

int main(void) {
    from = map_pages(4, RW), to = map_pages(4, PROT_NONE);
    for (int i = 0; i < 4 * PAGE; i++) from[i] = i % 251;
    OK(mprotect(to, PAGE, RW));
    on_signal(SIGSEGV, allow_next_page, 0);
    copy_words(to, from, WORDS);
    CHECK_EQ(faults, 3);
    CHECK(!memcmp(to, from, 4 * PAGE));
    return passed();
}
