// The first argument names a part of the outside world. `change` is 0 when it is recorded.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

volatile int change;
pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
int total, finished;

static long seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec;
}

static void clocks(void) {
    if (!change) return;
    long start = seconds();
    sleep(1000);
    printf("slept %d\n", (int)((seconds() - start + 5) / 10));
    struct timeval day;
    gettimeofday(&day, NULL);
    struct timespec deadline = {day.tv_sec + 500, 0};
    pthread_mutex_lock(&mutex);
    int timed_out = pthread_cond_timedwait(&condition, &mutex, &deadline) == ETIMEDOUT;
    printf("waited %d %d\n", timed_out, (int)((time(NULL) - day.tv_sec + 5) / 10));
}

static void randomness(void) {
    if (!change) return;
    long one = 0, two = 0, three = 0;
    int got = getrandom(&one, 8, 0) + getrandom(&two, 8, 0);
    got += fread(&three, 1, 8, fopen("/dev/urandom", "r"));
    printf("%d %d\n", got, one != two && two != three && one && three);
}

static void reading(void) {
    char text[64] = "";
    int file = open("letters", O_RDONLY);
    if (!change) {
        while (read(file, text, sizeof text) > 0) {}
        return;
    }
    lseek(file, -3, SEEK_END);
    read(file, text, 2);
    pread(file, text + 2, 3, 4);
    lseek(file, 0, SEEK_SET);
    for (int i = 0; i < 3; i++) read(file, text + 5 + i, 1);
    printf("%s %ld\n", text, (long)lseek(file, 0, SEEK_CUR));
}

static void writing(void) {
    char text[64] = "";
    FILE *file = fopen(change == 2 ? "new" : "old", "w");
    fprintf(file, "value %d", change);
    fclose(file);
    file = fopen(change == 2 ? "new" : "old", "a");
    fputs(" and more", file);
    fclose(file);
    puts(fgets(text, sizeof text, fopen(change == 2 ? "new" : "old", "r")));
}

static void own_data(void) {
    char text[3][8] = {""};
    int ends[2];
    pipe(ends);
    write(ends[1], "a", 1);
    write(ends[1], "xyz", 1 + change); // @piped
    close(ends[1]);
    for (int at = 0; read(ends[0], text[0] + at, 1) > 0; at++) {}
    FILE *one = tmpfile(), *two = tmpfile(), *named = fopen("named", "w");
    fprintf(one, "one%d", change), fprintf(two, "two%d", change), fprintf(named, "%*s", change, "");
    rewind(one), rewind(two), fclose(named);
    struct stat status;
    stat("named", &status);
    printf("%s %s %s %ld\n", text[0], fgets(text[1], 8, one), fgets(text[2], 8, two), status.st_size);
}

static void input(void) {
    char text[64];
    int pieces = 0;
    for (long got; (got = read(0, text, change ? 2 : sizeof text)) > 0; pieces++)
        fwrite(text, 1, got, stdout);
    printf("%d\n", pieces);
}

static void *add(void *amount) {
    int own = (long)amount;
    pthread_mutex_lock(&mutex); // @in_thread
    total += own, finished++;
    pthread_cond_signal(&condition);
    pthread_mutex_unlock(&mutex);
    return amount;
}

static void threads(void) {
    pthread_t all[8];
    int count = 1 + change;
    for (long i = 0; i < count; i++) pthread_create(&all[i], NULL, add, (void *)(i + 1));
    pthread_mutex_lock(&mutex);
    while (finished < count) pthread_cond_wait(&condition, &mutex);
    pthread_mutex_unlock(&mutex);
    for (int i = 0; i < count; i++) pthread_join(all[i], NULL);
    printf("total %d\n", total);
}

static void *nap(void *length) {
    sleep((long)length);
    return printf("%ld ", (long)length), length;
}

static void *wake_soon(void *unused) {
    usleep(3000);
    return change = 0, unused;
}

static void sleepers(void) {
    if (!change) return;
    pthread_t all[4];
    long lengths[] = {30, 10, 20};
    for (int i = 0; i < 3; i++) pthread_create(&all[i], NULL, nap, (void *)lengths[i]);
    pthread_create(&all[3], NULL, wake_soon, NULL);
    while (change) {}
    printf("first ");
    for (int i = 0; i < 4; i++) pthread_join(all[i], NULL);
}

static void memory(void) {
    size_t size = 16 + ((size_t)change << 20);
    char *block = calloc(size, 1);
    block[size - 1] = 7;
    block = realloc(block, 2 * size);
    for (int i = 0; i < change * 100; i++) memset(malloc(1000), 1, 1000);
    printf("%d %d\n", block[size - 1], block[size / 2]);
}

static void child(void) {
    int status = 1;
    puts("before"), fflush(stdout);
    if (!fork()) {
        printf("child %d\n", status); // @in_child
        exit(status);
    }
    wait(&status);
    printf("parent %d\n", WEXITSTATUS(status)); // @in_parent
}

static void handler(int number) {
    total = number; // @in_handler
}

static void signals(void) {
    signal(SIGUSR1, handler);
    raise(SIGUSR1);
    printf("handled %d\n", total);
}

static void leave(int number) { _exit(number); }

static void lacking(void) {
    char letter;
    if (change == 1) printf("%d\n", open("letters", O_RDONLY));
    if (change == 2) printf("%d\n", (int)read(0, &letter, 1));
    if (change == 3) system("true");
    if (change == 4) pthread_mutex_lock(&mutex), pthread_mutex_lock(&mutex);
    if (change == 5) signal(SIGSEGV, leave), *(volatile int *)0 = 1;
}

int main(int count, char **words) {
#define PART(name) if (!strcmp(words[1], #name)) name();
    PART(clocks) PART(randomness) PART(reading) PART(writing) PART(input) PART(threads)
    PART(own_data) PART(sleepers) PART(memory) PART(child) PART(signals) PART(lacking)
    return 0;
}
