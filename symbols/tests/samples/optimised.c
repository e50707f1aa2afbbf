struct pair { long first; int second; };
volatile long sink;
volatile int seed = 6;

__attribute__((noinline)) void use(long value) { sink = value; }
void (*volatile opaque)(long) = use;

static inline void add_through(const struct pair *pair, int scale) {
    int product = pair->second * scale;
    opaque(product);
    __asm__ volatile("nop");
    __asm__ volatile("nop"); // stop 3
    //= scale
    //= product
    //~ pair->first => 106
    //up
    //~ pair => {first = 106, second = 6}
    //= limit
    opaque(scale);
    opaque(pair->first + product);
}

__attribute__((noinline)) int forgets(int argument) {
    opaque(argument + 1);
    opaque(0); // stop 2
    //= argument
    return seed;
}

__attribute__((noinline)) double work(int n, double x, struct pair given) {
    const int limit = 40;
    int doubled = n * 2;
    int smaller = n < 3 ? n : 3;
    double scaled = (n + 3) * 0.5;
    sink = n; // stop 1
    //= n
    //= x
    //= given
    //= given.second + n => 14
    //= limit
    //= doubled
    //= smaller
    //~ scaled => 4.5
    struct pair pair = {n + 100L, forgets(n)};
    add_through(&pair, n);
    return x + given.first + given.second + n + 0 * (doubled + smaller + limit + (int)scaled);
}

int main(void) {
    struct pair pair = {seed + 1, seed + 2};
    return work(seed, seed * 0.25, pair) < 0;
}
