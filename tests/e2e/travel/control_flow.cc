// Every way of leaving a line. Tests name the lines by their markers.
#include <csetjmp>
#include <csignal>
#include <cstdlib>
#include <thread>

#define KEPT [[gnu::noipa]]
volatile int sink;
std::jmp_buf escape;

KEPT int factorial(int n) {
    if (n <= 1) // @base
        return 1;
    int rest = factorial(n - 1); // @recurse
    sink = rest; // @recursed
    return n * rest;
}

KEPT void leap() { std::longjmp(escape, 1); }
KEPT void toss() { throw 7; }
KEPT void handler(int) { sink = -1; }

KEPT int compare(const void *a, const void *b) {
    sink = 5; // @compare
    return *(const int *)a - *(const int *)b;
}

KEPT int callee(int n) {
    sink = n; // @callee
    return n + 1;
}

KEPT int tail(int n) {
    return callee(n + 1); // @tail
}

[[gnu::always_inline]] inline void folded(int n) {
    sink = n; // @folded
    sink = n + 1;
}

KEPT void spin() { for (int i = 0; i < 3000000; i++) sink = i; }

KEPT void shared() {
    spin(); // @spin
    sink = 9; // @spun
}

KEPT void straight() {
    int numbers[] = {2, 1};
    callee(0); // @first
    factorial(4); // @factorial
    std::raise(SIGUSR1); // @raise
    std::qsort(numbers, 2, sizeof(int), compare); // @sort
    tail(1); // @call-tail
    folded(3); // @fold
    sink = 1; // @last
}

int main() {
    std::signal(SIGUSR1, handler);
    straight(); // @straight
    if (!setjmp(escape)) // @setjmp
        leap(); // @leap
    sink = 2; // @landed
    try {
        toss(); // @toss
    } catch (int) { // @catch
        sink = 3; // @caught
    }
    std::thread other(shared);
    shared();
    other.join();
}
