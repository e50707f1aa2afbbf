// Threads map, fill and unmap memory at the same time without getting each other's pages.
#include "check.h"

static THREAD(churn) {
    int id = (long)argument + 1;
    for (int i = 0; i < 15; i++) {
        char *pages = map_pages(id, RW), *block = malloc(50000 * id);
        CHECK(all_bytes_are(pages, 0, id * PAGE));
        memset(pages, id, id * PAGE);
        memset(block, id, 50000 * id);
        sched_yield();
        CHECK(all_bytes_are(pages, id, id * PAGE) && all_bytes_are(block, id, 1000));
        OK(munmap(pages, id * PAGE));
        free(block);
    }
    return NULL;
}

int main(void) {
    run_threads(churn, 4);
    return passed();
}
