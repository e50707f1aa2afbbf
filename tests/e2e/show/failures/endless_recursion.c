// signal
__attribute__((noinline)) int deeper(volatile int *n) { volatile int next = *n + 1; return deeper(&next) + next; } // @failure

int main(int argc, char **argv) {
    return deeper(&argc) + 1;
}
