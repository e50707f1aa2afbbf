#include <dlfcn.h>
#include <pthread.h>

extern int library_global;
void set_in_library(int value);

__thread char small = 1;
_Alignas(32) __thread int in_program = 10;

#ifndef PLUGIN
__thread int in_plugin = 30;
#endif

static void *change(void *amount) {
    in_program += (long)amount;
    small++;
    set_in_library((long)amount);
#ifdef PLUGIN
    ((void (*)(int))dlsym(dlopen(PLUGIN, RTLD_NOW), "touch"))((long)amount);
#else
    in_plugin += (long)amount;
#endif
    library_global++;
    set_in_library(0); // stop 1
    //= in_program => 13
    //= small + 0 => 2
    //= in_library => 23
    //= in_plugin => 33
    //= library_global => 41
    return 0;
}

int main(void) {
    pthread_t thread;
    pthread_create(&thread, 0, change, (void *)3);
    pthread_join(thread, 0);
    set_in_library(0); // stop 2
    //= in_program => 10
    //= in_library => 20
    return 0;
}
