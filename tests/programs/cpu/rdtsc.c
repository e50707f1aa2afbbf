// The time-stamp counter advances, fills only the low halves of its registers, and replays.
// test-output: varies
#include "check.h"
#include <x86intrin.h>

int main(void) {
    uint64_t low = -1, high = -1, processor = -1, first = __rdtsc(), sum = 0;
    usleep(1000);
    asm volatile("rdtscp" : "+a"(low), "+d"(high), "+c"(processor));
    CHECK_EQ((low | high | processor) >> 32, 0);
    CHECK((high << 32 | low) > first);
    for (int i = 0; i < 5000; i++) sum = sum * 31 + __rdtsc();
    say("%lu %lu %lu %lu", first, low, processor, sum);
    return 0;
}
