// What must hold however a program is linked.
#pragma once

#include "check.h"
#include <link.h>
#include <sys/auxv.h>

extern const Elf64_Ehdr __ehdr_start;
extern char _start[];

static volatile int initialised = 42, constructed;
static char zeroed[3 * PAGE + 5];
static __thread volatile int per_thread = 7;
static const char *volatile relocated = "relocated";

__attribute__((constructor)) static void construct(void) { constructed = 1; }

static int chosen(void) { return 5; }
static int (*choose(void))(void) { return chosen; }
int resolved(void) __attribute__((ifunc("choose")));

static inline int check_linkage(int elf_type, bool has_interpreter) {
    CHECK_EQ(__ehdr_start.e_type, elf_type);
    CHECK_EQ(getauxval(AT_BASE) != 0, has_interpreter);
    CHECK_EQ(getauxval(AT_ENTRY), _start);
    CHECK_EQ(getauxval(AT_PHDR), (char *)&__ehdr_start + __ehdr_start.e_phoff);
    CHECK_EQ(getauxval(AT_PHNUM), __ehdr_start.e_phnum);
    CHECK(initialised == 42 && constructed && per_thread == 7 && resolved() == 5);
    CHECK(all_bytes_are(zeroed, 0, sizeof zeroed));
    CHECK_STR(relocated, "relocated");
    CHECK(all_bytes_are(OK(sbrk(100 * PAGE)) + PAGE, 0, 99 * PAGE));
    CHECK(time(NULL) > 0);
    return passed();
}
