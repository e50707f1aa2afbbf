// usage: long_loop ROUNDS SCORE
// Works for ROUNDS million steps, grades a score half way, and checks that grade at the end.
#include <stdio.h>
#include <stdlib.h>

static unsigned buckets[1024];
static long rounds_done;

static unsigned advance(unsigned state) {
    if (state % 3 == 0)
        state = state / 3 + 40503;
    else
        state = state * 5 + 7;
    buckets[state % 1024] ^= state;
    return state;
}

static unsigned work(unsigned state, long rounds) {
    for (long round = 0; round < rounds; round++) {
        for (int step = 0; step < 1000000; step++)
            state = advance(state);
        rounds_done++; // @round
    }
    return state;
}

static int has_passed(int score) {
    int passed = 0;
    if (score > 50) // @fault
        passed = 1;
    return passed;
}

int main(int count, char **words) {
    long rounds = atol(words[1]);
    unsigned state = work(1, rounds / 2);
    int passed = has_passed(atoi(words[2])); // @graded
    printf("%u\n", work(state, rounds / 2));
    fflush(stdout);
    if (!passed)
        abort(); // @failure
}
