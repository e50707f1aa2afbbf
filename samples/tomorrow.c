// Prints the day after a date, and checks it against the expected one.
//
//   tomorrow 2000-02-28 2000-02-29    fails
//   tomorrow 2024-02-28 2024-02-29    passes

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

struct date {
    int year, month, day;
};

static bool is_leap(int year) {
    if (year % 100 == 0)
        return year % 400 != 0;
    return year % 4 == 0;
}

static int days_in(int year, int month) {
    static const int days[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    if (month == 2 && is_leap(year))
        return 29;
    return days[month - 1];
}

static struct date day_after(struct date date) {
    date.day++;
    if (date.day > days_in(date.year, date.month)) {
        date.day = 1;
        date.month++;
    }
    if (date.month > 12) {
        date.month = 1;
        date.year++;
    }
    return date;
}

static bool parse(const char *text, struct date *date) {
    int fields = sscanf(text, "%4d-%2d-%2d", &date->year, &date->month, &date->day);
    return fields == 3 && date->month >= 1 && date->month <= 12;
}

int main(int argc, char **argv) {
    struct date today;
    if (argc != 3 || !parse(argv[1], &today)) {
        fprintf(stderr, "usage: tomorrow YYYY-MM-DD EXPECTED\n");
        return 2;
    }
    struct date next = day_after(today);
    char text[40];
    snprintf(text, sizeof text, "%04d-%02d-%02d", next.year, next.month, next.day);
    if (strcmp(text, argv[2]) != 0) {
        printf("got %s, expected %s\n", text, argv[2]);
        return 1;
    }
    printf("got %s, as expected\n", text);
    return 0;
}
