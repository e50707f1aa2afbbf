// Standard input reaches the program, and replay needs none.
// test-stdin: the quick brown fox
#include "check.h"

int main(void) {
    char word[16];
    int words = 0;
    while (scanf("%15s", word) == 1) say("%d %s", ++words, word);
    CHECK_EQ(words, 4);
    return 0;
}
