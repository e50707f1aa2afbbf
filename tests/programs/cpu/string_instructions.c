// String instructions run in both directions, overlap, stop early, and do nothing for a zero count.
#include "check.h"

static char *rdi;
static const char *rsi;
static long rcx;

#define RUN(instructions, destination, source, count, al)                                        \
    ({                                                                                           \
        rdi = destination, rsi = source, rcx = count;                                            \
        asm volatile(instructions : "+D"(rdi), "+S"(rsi), "+c"(rcx) : "a"(al) : "cc", "memory"); \
    })

int main(void) {
    char text[] = "abcdefgh";
    RUN("std; rep movsb; cld", text + 7, text + 5, 6, 0);
    CHECK_STR(text, "ababcdef");
    CHECK(rdi == text + 1 && rcx == 0);
    RUN("repne scasb", text, NULL, -1, 'd');
    CHECK_EQ(rcx, -7);
    RUN("repe cmpsb", text, "abaXcdef", 8, 0);
    CHECK_EQ(rcx, 4);
    RUN("rep movsb", text + 1, text, 7, 0);
    CHECK_STR(text, "aaaaaaaa");
    RUN("rep movsq", NULL, NULL, 0, 0);
    char *large = map_pages(256, RW);
    RUN("rep stosb", large, NULL, 256 * PAGE, 0x33);
    CHECK(all_bytes_are(large, 0x33, 256 * PAGE));
    return passed();
}
