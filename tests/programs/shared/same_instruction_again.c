// An instruction that has used a shared page many times still sees each byte that changes, keeps
// every register and flag, and faults when the page is no longer as it was.
#include "faults.h"

// Each takes an address and a value.
#define FUNCTION(name, body) \
    ASSEMBLY(name, body "; ret"); \
    long name(volatile void *, long)

FUNCTION(load_1, "movzbl (%rdi), %eax");
FUNCTION(load_2, "movzwl (%rdi), %eax");
FUNCTION(load_4, "mov (%rdi), %eax");
FUNCTION(load_8, "mov (%rdi), %rax");
FUNCTION(load_end_of_10, "fldt (%rdi); fstpt -16(%rsp); movzbl -7(%rsp), %eax");
FUNCTION(load_end_of_16, "movups (%rdi), %xmm0; psrldq $15, %xmm0; movq %xmm0, %rax");
FUNCTION(load_high_byte, "xor %eax, %eax; mov (%rdi), %ah; shr $8, %eax");
FUNCTION(load_by_rax_and_rcx, "lea -6(%rdi), %rax; mov $3, %ecx; mov (%rax, %rcx, 2), %rax; lea -3(%rax, %rcx), %rax");
FUNCTION(load_by_r11, "mov %rdi, %r11; mov (%r11), %r11; mov %r11, %rax");
FUNCTION(add_with_carry, "stc; adc (%rdi), %rsi; lea -1(%rsi), %rax");
FUNCTION(store_8, "mov %rsi, (%rdi)");
FUNCTION(store_carry, "stc; setc (%rdi)");
FUNCTION(store_x87, "mov %rsi, -8(%rsp); fildq -8(%rsp); fistpq (%rdi)");
FUNCTION(add_to, "add %rsi, (%rdi)");
FUNCTION(divide_by, "mov %rsi, %rax; xor %edx, %edx; divq (%rdi)");

static int fd;

static void change(long offset, char byte) { CHECK_EQ(pwrite(fd, &byte, 1, offset), 1); }

static void sees_its_last_byte(char *view, long (*function)(volatile void *, long), int size, int shift) {
    for (long offset = 64; offset < PAGE; offset += PAGE - 65) {
        for (long round = 1; round <= 4; round++) {
            change(offset + size - 1, round);
            for (int i = 0; i < 3; i++) CHECK_EQ(function(view + offset, 0), round << shift);
        }
        change(offset + size - 1, 0);
    }
}

int main(void) {
    catch_faults();
    fd = create_file("file", 2 * PAGE);
    // Two places that are a multiple of 256 MiB apart, and as far from address 0.
    const long far = 256L << 20;
    char *room = map_pages(3 * far / PAGE, PROT_NONE), *view = room + far - (long)room % far;
    char *private = OK(mmap(view + far, PAGE, RW, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    OK(mmap(view, 2 * PAGE, RW, MAP_FIXED | MAP_SHARED, fd, 0));

    sees_its_last_byte(view, load_1, 1, 0);
    sees_its_last_byte(view, load_2, 2, 8);
    sees_its_last_byte(view, load_4, 4, 24);
    sees_its_last_byte(view, load_8, 8, 56);
    sees_its_last_byte(view, load_end_of_10, 10, 0);
    sees_its_last_byte(view, load_end_of_16, 16, 0);
    sees_its_last_byte(view, load_high_byte, 1, 0);
    sees_its_last_byte(view, load_by_rax_and_rcx, 8, 56);
    sees_its_last_byte(view, load_by_r11, 8, 56);
    sees_its_last_byte(view, add_with_carry, 8, 56);

    for (long round = 1; round <= 4; round++) {
        long file[4];
        store_8(view, round), store_8(private, -round), store_8(view, round);
        store_carry(view + 8, 0), store_x87(view + 16, round), add_to(view + 24, 1);
        CHECK_EQ(pread(fd, file, sizeof file, 0), sizeof file);
        CHECK(file[0] == round && file[1] == 1 && file[2] == round && file[3] == round);
        CHECK_EQ(load_8(private, 0), -round);
        CHECK_EQ(divide_by(view, 12), 12 / round);
    }
    store_8(view, 0);
    CHECK_FAULTS(divide_by(view, 12), SIGFPE, FPE_INTDIV);

    OK(mprotect(view, PAGE, PROT_READ));
    CHECK_EQ(load_8(view, 0), 0);
    CHECK_FAULTS(store_8(view, 1), SIGSEGV, SEGV_ACCERR);
    CHECK_FAULTS(store_8(NULL, 1), SIGSEGV, SEGV_MAPERR);
    OK(mprotect(view, PAGE, PROT_NONE));
    CHECK_FAULTS(load_8(view, 0), SIGSEGV, SEGV_ACCERR);

    for (int i = 0; i < 3; i++) store_8(view + PAGE, 5), CHECK_EQ(load_8(view + PAGE, 0), 5);
    OK(ftruncate(fd, PAGE));
    CHECK_FAULTS(load_8(view + PAGE, 0), SIGBUS, BUS_ADRERR);
    CHECK(fault.address == view + PAGE);
    CHECK_FAULTS(store_8(view + PAGE, 6), SIGBUS, BUS_ADRERR);
    CHECK_EQ(AT_FAULT(RSI), 6);
    OK(mmap(view + PAGE, PAGE, RW, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    store_8(view + PAGE, 7);
    CHECK_EQ(load_8(view + PAGE, 0), 7);
    return passed();
}
