// What every case shares. With -DFIXED, each is its own corrected twin.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef FIXED
#define EITHER(wrong, right) right
#define ONLY_WRONG(...)
#define ONLY_RIGHT(...) __VA_ARGS__
#else
#define EITHER(wrong, right) wrong
#define ONLY_WRONG(...) __VA_ARGS__
#define ONLY_RIGHT(...)
#endif

// Keeps an optimiser from seeing what a value is, or that it is not used.
#define HIDE(value) __asm__ volatile("" : "+r"(value) : : "memory")
