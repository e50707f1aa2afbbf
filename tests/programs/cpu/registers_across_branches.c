// Every register survives every kind of branch, wherever in the loop the branch log fills up.
#include "check.h"

void branch_often(long *registers, long rounds);
ASSEMBLY(branch_often, R"(
    .irp r, rbx, rbp, r12, r13, r14, r15, rdi, rsi
    push %\r
    .endr
    lea 4f(%rip), %rax; push %rax
    lea 2f(%rip), %rax; push %rax
    .set value, 0x100000001
    .irp r, rax, rbx, rcx, rdx, rsi, rdi, rbp, r8, r9, r10, r11, r12, r13, r14, r15
    movabs $value, %\r
    .set value, value + 0x100000001
    .endr
1:  jmp *(%rsp)
2:  call *8(%rsp)
    call 4f
    jrcxz 3f
    jo 3f
3:  decq 16(%rsp)
    jnz 1b
    xchg %rdi, 24(%rsp)
    .irp r, rax, rbx, rcx, rdx, rsi
    mov %\r, (%rdi); add $8, %rdi
    .endr
    mov 24(%rsp), %rax
    .irp r, rax, rbp, r8, r9, r10, r11, r12, r13, r14, r15
    mov %\r, (%rdi); add $8, %rdi
    .endr
    add $32, %rsp
    .irp r, r15, r14, r13, r12, rbp, rbx
    pop %\r
    .endr
4:  ret
)");

int main(void) {
    long registers[15];
    branch_often(registers, MANY_BRANCHES);
    for (int i = 0; i < 15; i++) CHECK_EQ(registers[i], (i + 1) * 0x100000001);
    return passed();
}
