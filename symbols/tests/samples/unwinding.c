#include <signal.h>
#include <stdlib.h>

volatile int sink;
void (*volatile nothing)(void);

static void handler(int signal) {
    sink = signal; // stop 1
    //= signal
    sink++;
}

static int compare(const void *left, const void *right) {
    raise(SIGUSR1);
    return *(const int *)left - *(const int *)right;
}

__attribute__((noinline)) int descend(int depth) {
    _Alignas(64) volatile int aligned[4] = {depth};
    if (depth == 0) {
        nothing(); // crash 2
        //up
        //= aligned[0]
        //up
        //up
        //= aligned[0]
        //= depth
        return sink;
    }
    sink = descend(depth - 1);
    return sink + aligned[0] + depth;
}

int main(void) {
    int numbers[] = {2, 1};
    signal(SIGUSR1, handler);
    qsort(numbers, 2, sizeof numbers[0], compare);
    return descend(sink - 8) + 1;
}
