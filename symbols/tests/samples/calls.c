// Each comment gives a function's name, its arguments and its result, in the order of the calls.
struct mixed { double real; int whole; };
struct floats { float x, y, z; };
struct large { long words[3]; };

// small: -1, 2.5, 120 'x' => -3
short small(int a, float b, char c) { return a * 3 + 0 * (int)b * c; }

// mix: {real = 1.5, whole = 2}, 0.25 => {real = 1.75, whole = 3}
struct mixed mix(struct mixed m, double d) { return (struct mixed){m.real + d, m.whole + 1}; }

// spread: {x = 1, y = 2, z = 3} => {x = 3, y = 2, z = 1}
struct floats spread(struct floats f) { return (struct floats){f.z, f.y, f.x}; }

// spill: 1, {words = {2, 3, 4}}, 5, 6, 7, 8, 9, 10 => {words = {1, 9, 10}}
struct large spill(long a, struct large l, long b, long c, long d, long e, long f, long g) {
    return (struct large){{a, f, g}};
}

// extended: 7, 1.5 => 10.5
long double extended(int n, long double x) { return n * x; }

int main(void) {
    small(-1, 2.5f, 'x');
    mix((struct mixed){1.5, 2}, 0.25);
    spread((struct floats){1, 2, 3});
    spill(1, (struct large){{2, 3, 4}}, 5, 6, 7, 8, 9, 10);
    extended(7, 1.5L);
    return 0;
}
