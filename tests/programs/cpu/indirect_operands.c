// An indirect call reads its target before it pushes, through any register or segment.
#include "check.h"

__attribute__((used)) __thread void *thread_target;

long call_every_way(void);
ASSEMBLY(call_every_way, R"(
    xor %edx, %edx
    lea 9f(%rip), %rax
    mov %rax, %rcx
    call *%rax
    call *%rcx
    push %rax
    call *(%rsp)
    mov %rax, -8(%rsp)
    call *-8(%rsp)
    mov %rsp, %rcx
    xor %eax, %eax
    call *(%rcx,%rax,8)
    call *(%rax,%rcx)
    pop %fs:thread_target@tpoff
    call *%fs:thread_target@tpoff
    lea 1f(%rip), %rax
    mov %rax, -16(%rsp)
    jmp *-16(%rsp)
    ud2
1:  mov %rdx, %rax
    ret
9:  inc %edx
    ret
)");

int main(void) {
    for (int i = 0; i < 3; i++) CHECK_EQ(call_every_way(), 7);
    return passed();
}
