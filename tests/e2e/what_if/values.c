// One of each kind of place that `ttd try` can change.
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

enum color { RED, GREEN, BLUE };
struct record { unsigned low : 3; int high : 7; float ratio; const char *name; };
struct pair { long a, b; };
volatile int sink, endless;

__attribute__((noipa)) int twice(int n) { return 2 * n; }
__attribute__((noipa)) double half(double x) { sink++; return x / 2; }
__attribute__((noipa)) void greet(void) { puts("hello"); sink++; }
__attribute__((noipa)) struct pair both(long n) { return (struct pair){n, n}; }
__attribute__((always_inline)) static inline int next(int n) {
    sink = n;
    return n + 1;
}
__attribute__((noipa)) double scale(double x, int n) {
    sink++; // @registers
    return x * n;
}
__attribute__((noipa)) int keep(int kept) {
    greet();
    return kept + twice(kept);
}
__attribute__((noipa)) int depth(int n) {
    if (n > 0 && depth(n - 1) >= 0) // @recursive
        return n;
    return n ? -n : 0;
}

int main(int count, char **words) {
    struct record record = {5, -3, 0.5f, "first"};
    int numbers[3] = {1, 2, 3}, *pointer = numbers, limit = count + 4;
    const char *other = "second";
    enum color color = GREEN;
    bool ready = false;
    double real = 1.5;
    sink = 0; // @set
    printf("%u %d %g %s %d %d %d %d %g\n", record.low, record.high, record.ratio, record.name,
           numbers[1], *pointer, color, ready, real);
    for (int i = 0; i < 4; i++)
        if (twice(i) > limit) // @flip
            printf("big %d\n", i);
    if (real == 2.0) // @float
        puts("two");
    if (ready && real > 1) // @both
        puts("ready");
    printf("%d\n", keep(count + 20));
    printf("%g %g %ld %d %d\n", half(5), scale(real, 4), both(1).a, next(count), depth(3));
    while (endless) sink++;
    return other[0] == 's' ? 3 : 4;
}
