// Trampolines for nested functions are built on the stack, each time with other contents.
// test-flags: -z execstack
#include "check.h"

__attribute__((noipa)) static int apply(int (*function)(int), int value) { return function(value); }

__attribute__((noipa)) static int add(int amount, int value) {
    int nested(int n) { return n + amount; }
    return apply(nested, value);
}

__attribute__((noipa)) static int multiply(int amount, int value) {
    int nested(int n) { return n * amount; }
    return apply(nested, value);
}

int main(void) {
    for (int i = 0; i < 20; i++) CHECK(add(i, 5) == i + 5 && multiply(i, 5) == i * 5);
    return passed();
}
