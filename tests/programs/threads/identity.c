// A thread has its own id, name and stack bounds, and /proc lists only the program's threads.
#include "check.h"
#include <dirent.h>

static int count_tasks(void) {
    int count = 0;
    DIR *tasks = opendir("/proc/self/task");
    for (struct dirent *entry; (entry = readdir(tasks));) count += entry->d_name[0] != '.';
    closedir(tasks);
    return count;
}

static THREAD(inspect) {
    char name[32];
    pthread_attr_t attributes;
    stack_t stack;
    CHECK(gettid() != getpid());
    CHECK_EQ(count_tasks(), 2);
    CHECK_EQ(pthread_setname_np(pthread_self(), "worker"), 0);
    read_file("/proc/thread-self/comm", name, sizeof name);
    CHECK_STR(name, "worker\n");
    CHECK_EQ(pthread_getattr_np(pthread_self(), &attributes), 0);
    pthread_attr_getstack(&attributes, &stack.ss_sp, &stack.ss_size);
    CHECK(is_within(name, stack));
    return NULL;
}

int main(void) {
    CHECK_EQ(gettid(), getpid());
    CHECK_EQ(count_tasks(), 1);
    run_threads(inspect, 1);
    return passed();
}
