// signal
#include <stdio.h>
#include <string.h>

int main(int argc, char **argv) {
    size_t length = strlen(argv[argc]); // @failure
    printf("%zu\n", length);
}
