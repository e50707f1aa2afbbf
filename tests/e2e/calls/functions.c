// Functions to call from an expression.
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

struct point { int x; double y; };
struct big { long words[5]; };
struct node { int value; struct node *next; };
enum color { RED, GREEN };
int counter = 7;
pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
__thread int own = 1;

int add(int a, int b) { return a + b; }
int bump(void) { return ++counter; }
void clear(int *place) { *place = 0; }
double mix(float a, long b, double c, signed char d) { return a * b + c + d; }
long many(int a, int b, int c, int d, int e, int f, int g, short h) { return a + f + 10 * g + 100 * h; }
long double third(long double x) { return x / 4; }
struct point moved(struct point from, int by) { return (struct point){from.x + by, from.y + by}; }
struct big filled(long with) { return (struct big){{with, with, with, with, with + 1}}; }
long last(struct big all) { return all.words[4]; }
int is_green(enum color color) { return color == GREEN; }
int value_of(struct node *node) { return node->value; }
int own_value(void) { return own; }
long year(void) { return time(NULL) > 1000000000; }
void leave(void) { exit(4); }
void spin(void) { for (;;) counter++; }
void lock(void) { pthread_mutex_lock(&mutex); }
__attribute__((always_inline)) static inline int inlined(int n) { return n + counter; }

char *joined(const char *a, const char *b) {
    return strcat(strcpy(malloc(strlen(a) + strlen(b) + 1), a), b);
}

double sum(int count, ...) {
    va_list list;
    double total = 0;
    for (va_start(list, count); count--;) total += va_arg(list, double);
    return total;
}

void dump(struct node *node) {
    for (; node; node = node->next) printf("node %d\n", node->value);
    printf("end");
}

void *hold(void *unused) {
    own = 2;
    lock();
    for (;;) pause();
}

int main(void) {
    struct node tail = {2, NULL}, list = {1, &tail}, *none = NULL;
    struct point origin = {1, 0.5};
    int (*operation)(int, int) = add, local = 5;
    pthread_t thread;
    pthread_create(&thread, NULL, hold, NULL);
    while (!pthread_mutex_trylock(&mutex)) pthread_mutex_unlock(&mutex), usleep(1000);
    printf("buffered before ");
    local += inlined(1); // @here
    printf("%d %d\n", local, counter); // @later
    return 0;
}
