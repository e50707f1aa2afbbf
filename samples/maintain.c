// The `maintain` node of "Automatic State Reaching for Debugging Reactive Programs": m is true once
// val has been true for the last n steps. Each step reads two characters: the digit n, and T or F.
//
//   printf 7T6T5F8T > steps
//   ttd reach maintain.c:21 --if m --assume 'n >= 5' --stdin steps -o found -- ./maintain
#include <stdbool.h>
#include <stdio.h>

int main(void) {
    int cpt = 0;
    for (;;) {
        int digit = getchar(), letter = getchar();
        if (letter == EOF)
            return 0;
        int n = digit - '0';
        if (letter == 'T')
            cpt = cpt + 1;
        else
            cpt = 0;
        bool m = cpt >= n;
        printf("%d\n", m); // @step
    }
}
