// eventfd, timerfd and inotify deliver their records.
#include "check.h"
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <sys/timerfd.h>

int main(void) {
    uint64_t value;
    int event = OK(eventfd(3, 0));
    OK(eventfd_write(event, 4));
    OK(eventfd_read(event, &value));
    CHECK_EQ(value, 7);

    int timer = OK(timerfd_create(CLOCK_MONOTONIC, 0));
    struct itimerspec setting = {{1000, 0}, {0, 1000000}}, old;
    OK(timerfd_settime(timer, 0, &setting, NULL));
    CHECK(read(timer, &value, 8) == 8 && value == 1);
    OK(timerfd_gettime(timer, &setting));
    OK(timerfd_settime(timer, 0, &setting, &old));
    CHECK(setting.it_value.tv_sec > 800 && old.it_interval.tv_sec == 1000);

    int watcher = OK(inotify_init1(0)), watch = OK(inotify_add_watch(watcher, ".", IN_DELETE));
    struct inotify_event *change = malloc(PAGE);
    create_file("doomed", 0);
    OK(unlink("doomed"));
    OK(read(watcher, change, PAGE));
    CHECK_EQ(change->wd, watch);
    CHECK_STR(change->name, "doomed");
    return passed();
}
