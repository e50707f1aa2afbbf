// exit
#include <stdio.h>

int main(int argc, char **argv) {
    if (argc < 2) {
        puts("usage");
        return 3; // @failure
    }
    puts(argv[1]);
    return 0;
}
