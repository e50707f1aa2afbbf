// A pipe says that a buffer is full before it is. The names: read
#include <pthread.h>
#include <fcntl.h>
#include <unistd.h>
int ends[2], seen;
char buffer[16];

static void *use(void *unused) {
    char token;
    if (read(ends[0], &token, 1) != 1) return buffer;
    seen = buffer[3]; // @race
    return unused;
}

static void *fill(void *unused) {
    int zeros = open("/dev/zero", O_RDONLY);
    long count = 0;
#ifdef FIXED
    count += read(zeros, buffer, sizeof buffer);
    count += write(ends[1], "", 1);
#else
    count += write(ends[1], "", 1);
    count += read(zeros, buffer, sizeof buffer); // @race
#endif
    return count ? unused : buffer;
}

int main(void) {
    pthread_t one, two;
    if (pipe(ends)) return 2;
    pthread_create(&one, 0, use, 0);
    pthread_create(&two, 0, fill, 0);
    pthread_join(one, 0);
    pthread_join(two, 0);
    return 0;
}
