#include <string.h>

static int greet(const char *name) {
    char buffer[16];
    strcpy(buffer, name); // @copy
    return buffer[0];
}

int main(int argc, char **argv) {
    return greet(argv[1]);
}
