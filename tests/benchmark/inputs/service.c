// Prints its port on loopback, and answers one client's keys from a table. The key 0 crashes it.
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { SLOTS = 1 << 16 };
static unsigned long *table[SLOTS];
static long served;

static unsigned long answer(unsigned long key) {
    unsigned long **slot = &table[key * 0x9e3779b97f4a7c15 >> 48];
    free(*slot);
    *slot = calloc(1 + key % 32, sizeof **slot);
    return **slot = -1UL / key;
}

int main(void) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t length = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, (void *)&address, length) || listen(listener, 1) ||
        getsockname(listener, (void *)&address, &length))
        return 2;
    printf("%d\n", ntohs(address.sin_port));
    fflush(stdout);
    int client = accept(listener, 0, 0);
    for (unsigned long word; recv(client, &word, sizeof word, MSG_WAITALL) == sizeof word; served++) {
        word = answer(word);
        send(client, &word, sizeof word, 0);
    }
}
