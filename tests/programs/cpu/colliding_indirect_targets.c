// Targets that agree in their low 16 or 32 bits are still told apart.
#include "code.h"

static void call_targets(int count, long spacing) {
    char *area = map_pages(count * spacing / PAGE, PROT_NONE);
    for (int i = 0; i < count; i++) {
        OK(mprotect(area + i * spacing, PAGE, RW));
        emit_return(area + i * spacing, i);
        OK(mprotect(area + i * spacing, PAGE, RX));
    }
    for (int i = 0; i < 10 * count; i++)
        CHECK_EQ(call(area + i * 7 % count * spacing), i * 7 % count);
}

int main(void) {
    call_targets(40, 1L << 16);
    call_targets(3, 1L << 32);
    return passed();
}
