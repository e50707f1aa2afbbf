// Rounding, flush-to-zero, unmasked exceptions and sticky flags are the program's alone.
#include "check.h"
#include <xmmintrin.h>

int main(void) {
    unsigned settings[] = {0x1f80, 0x7f80, 0x9fc0, 0x1fbf, 0x0000};
    for (int i = 0; i < COUNT(settings); i++) {
        _mm_setcsr(settings[i]);
        run_branches(MANY_BRANCHES);
        OK(munmap(map_pages(1, RW), PAGE));
        usleep(1);
        unsigned kept = _mm_getcsr();
        _mm_setcsr(0x1f80);
        CHECK_EQ(kept, settings[i]);
    }
    return passed();
}
