// Other threads run while close waits for a peer.
#include "check.h"
#include <netinet/in.h>
static volatile int peer, draining;

static THREAD(drain) {
    static char bytes[1 << 16];
    usleep(50000);
    draining = 1;
    while (read(peer, bytes, sizeof bytes) > 0) {}
    return NULL;
}

int main(void) {
    struct sockaddr_in at = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    socklen_t length = sizeof at;
    int server = OK(socket(AF_INET, SOCK_STREAM, 0)), client = OK(socket(AF_INET, SOCK_STREAM, 0));
    OK(bind(server, (void *)&at, length));
    OK(listen(server, 1));
    OK(getsockname(server, (void *)&at, &length));
    OK(connect(client, (void *)&at, length));
    peer = OK(accept(server, NULL, NULL));
    static char bytes[1 << 16];
    while (send(client, bytes, sizeof bytes, MSG_DONTWAIT) > 0) {}
    OK(setsockopt(client, SOL_SOCKET, SO_LINGER, &(struct linger){1, 4}, sizeof(struct linger)));
    pthread_t thread = start_thread(drain, 0);
    OK(close(client));
    CHECK(draining);
    join_thread(thread);
    return passed();
}
