#include <stdlib.h>

int main(int count, char **words) {
    volatile long turns = 0;
    while (count == 1 || turns < atol(words[1]))
        turns++; // @spins
}
