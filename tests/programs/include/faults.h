// Catching a fault and looking at what the kernel said about it.
#pragma once

#include "check.h"

static struct {
    int signal, code;
    void *address;
    gregset_t registers;
} fault;

static sigjmp_buf after_fault;

// A register at the last fault.
#define AT_FAULT(name) (fault.registers[REG_##name])

static HANDLER(note_fault) {
    fault.signal = number;
    fault.code = info->si_code;
    fault.address = info->si_addr;
    memcpy(fault.registers, ((ucontext_t *)context)->uc_mcontext.gregs, sizeof(gregset_t));
    siglongjmp(after_fault, 1);
}

static inline void catch_faults(void) {
    static const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP};
    use_alternate_stack(0);
    for (int i = 0; i < COUNT(faults); i++) on_signal(faults[i], note_fault, SA_ONSTACK);
}

// Needs `catch_faults`. Afterwards `fault` has the details.
#define CHECK_FAULTS(statement, expected_signal, expected_code) \
    ({                                                          \
        if (!sigsetjmp(after_fault, 1)) {                       \
            statement;                                          \
            FAIL("%s did not fault", #statement);               \
        }                                                       \
        CHECK_EQ(fault.signal, expected_signal);                \
        CHECK_EQ(fault.code, expected_code);                    \
    })

static inline char load(const void *address) { return *(const volatile char *)address; }
static inline void store(void *address, char value) { *(volatile char *)address = value; }
