// SIGALRM, again and again until stopped. One alarm could come before the code that it is meant to
// interrupt, and a fixed period could leave a slow machine no time outside the handler, so each
// alarm sets the next one a little further off.
#pragma once

#include "check.h"

static volatile int alarms;
static long alarm_delay_us;
static void (*alarm_handler)(int, siginfo_t *, void *);

static inline void set_alarm_us(long microseconds) {
    struct itimerval once = {{0, 0}, {microseconds / 1000000, microseconds % 1000000}};
    OK(setitimer(ITIMER_REAL, &once, NULL));
}

static HANDLER(count_alarm) {
    alarms++;
    if (alarm_handler) alarm_handler(number, info, context);
    set_alarm_us(alarm_delay_us += alarm_delay_us / 4);
}

// `handler` may be null.
static inline void start_alarms(void (*handler)(int, siginfo_t *, void *), int flags) {
    alarms = 0;
    alarm_handler = handler;
    on_signal(SIGALRM, count_alarm, flags);
    set_alarm_us(alarm_delay_us = 300);
}

static inline void stop_alarms(void) {
    signal(SIGALRM, SIG_IGN);
    set_alarm_us(0);
}
