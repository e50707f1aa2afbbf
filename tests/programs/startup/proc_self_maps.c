// /proc/self/maps gives the program's mappings their real names and permissions.
#include "check.h"

static const char *describe(const void *address) {
    static char line[PATH_MAX + 100], description[PATH_MAX];
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, maps)) {
        char *start, *end, permissions[5], name[256] = "";
        sscanf(line, "%p-%p %4s %*s %*s %*s %255[^\n]", &start, &end, permissions, name);
        if ((char *)address < start || (char *)address >= end) continue;
        sprintf(description, "%s %s", permissions, basename(name));
        fclose(maps);
        return description;
    }
    return "unmapped";
}

int main(void) {
    char *pages = map_pages(3, RWX);
    OK(munmap(pages + PAGE, PAGE));
    CHECK_STR(describe(pages + PAGE), "unmapped");
    CHECK_STR(describe(pages), "rwxp ");
    CHECK_STR(describe(main), "r-xp proc_self_maps");
    CHECK_STR(describe(&pages), "rw-p [stack]");
    CHECK_STR(describe(malloc(1)), "rw-p [heap]");
    CHECK_STR(describe(map_file(create_file("data", PAGE), 1, RW, MAP_SHARED)), "rw-s data");
    return passed();
}
