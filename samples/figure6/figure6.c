// Figure 6 of Roychoudhury's "Debugging as a Science". The new version also sends 1 to func2.
// Usage: echo 1 | figure6
#include <stdio.h>

static int func1(int inp) { return inp * 10; }

static int func2(int inp) { return inp - 1; }

int main(void) {
    int inp, outp;
    if (scanf("%d", &inp) != 1)
        return 2;
    if (inp != 0) // @branch
        outp = func1(inp);
    else
        outp = func2(inp);
    printf("%d\n", outp);
    return 0;
}
