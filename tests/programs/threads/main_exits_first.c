// The process goes on after its main thread exits, and the last thread sets the status.
// test-status: 7
#include "check.h"

static THREAD(nothing) { return argument; }

static THREAD(outlive) {
    CHECK_EQ(join_thread((pthread_t)argument), 42);
    CHECK_EQ(join_thread(start_thread(nothing, 5)), 5);
    CHECK_EQ(map_pages(1, RW)[0], 0);
    char text[8];
    write_file("late", "text", 0600);
    read_file("late", text, sizeof text);
    say("%s after main", text);
    exit(7);
}

int main(void) {
    start_thread(outlive, pthread_self());
    pthread_exit((void *)42);
}
