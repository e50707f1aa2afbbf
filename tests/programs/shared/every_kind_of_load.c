// Another process's stores are seen by vector, string, x87, stack and branch instructions.
#include "check.h"

static long seven(void) { return 7; }

struct shared {
    char text[300];
    long numbers[4];
    long (*function)(void);
};

#define LOADED(instructions, address)                                                 \
    ({                                                                                \
        long value;                                                                   \
        asm volatile("lea -128(%%rsp), %%rsp;" instructions "; lea 128(%%rsp), %%rsp" \
                     : "=&a"(value) : "d"(address) : "r11", "xmm0", "cc", "memory");  \
        value;                                                                        \
    })

int main(void) {
    struct shared *shared = map_shared_page();
    CHECK(all_bytes_are(shared, 0, sizeof *shared));
    pid_t child = OK(fork());
    if (child == 0) {
        *shared = (struct shared){.numbers = {11, 22, 33, 44}, .function = seven};
        memset(shared->text, 'x', 299);
        _exit(0);
    }
    CHECK_EXITS(child, 0);
    char copy[100], *to = copy, *from = shared->text;
    long count = sizeof copy;
    asm volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(count) : : "memory");
    CHECK(all_bytes_are(copy, 'x', sizeof copy));
    CHECK_EQ(strlen(shared->text + 100), 199);
    CHECK_EQ(LOADED("push (%1); pop %0", &shared->numbers[0]), 11);
    CHECK_EQ(LOADED("fildq (%1); fistpq -8(%%rsp); mov -8(%%rsp), %0", &shared->numbers[1]), 22);
    CHECK_EQ(LOADED("movq (%1), %%xmm0; movq %%xmm0, %0", &shared->numbers[2]), 33);
    CHECK_EQ(LOADED("mov %1, %%r11; add (%%r11), %%r11; sub %1, %%r11; mov %%r11, %0",
                    &shared->numbers[3]), 44);
    CHECK_EQ(LOADED("call *(%1)", &shared->function), 7);
    return passed();
}
