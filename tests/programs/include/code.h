// Writing and calling machine code at run time.
#pragma once

#include "check.h"

// Copies a string literal's bytes to `address`.
#define EMIT(address, bytes) memcpy(address, bytes, sizeof(bytes) - 1)

enum { RETURN_SIZE = 6 };

// mov $value, %eax; ret
static inline void emit_return(char *address, int value) {
    address[0] = 0xb8;
    memcpy(address + 1, &value, sizeof value);
    address[5] = 0xc3;
}

// jmp target
static inline void emit_jump(char *address, const char *target) {
    int displacement = target - (address + 5);
    address[0] = 0xe9;
    memcpy(address + 1, &displacement, sizeof displacement);
}

// Not inlined, so that every call goes through one indirect branch.
__attribute__((noipa, unused)) static long call(const void *code) {
    return ((long (*)(void))code)();
}
