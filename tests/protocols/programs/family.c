#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static int squares[5000];

static void *fill(void *unused) {
    for (int index = 0; index < 5000; index++)
        squares[index] = index * index;
    return unused; // @filled
}

int main(void) {
    char line[20] = "";
    fgets(line, sizeof line, stdin);
    fprintf(stderr, "%s \033[2J%s", getenv("GREETING"), line);
    if (fork() == 0) {
        int own = 7;
        _exit(own - 7); // @child
    }
    wait(NULL);
    pthread_t thread;
    pthread_create(&thread, NULL, fill, NULL);
    pthread_join(thread, NULL); // @joins
}
