// Writes memory in every way, with long stretches of other work in between.
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>

struct { char before[4096]; long victim; char after[100000]; } block;
char alternate[65536];
__thread int local;
volatile long sink;
long *page;

void work(void) { for (int i = 0; i < 8000000; i++) sink += i; }
void handler(int number) { sink = number; }
void clear(void *start, long count) { __asm__ volatile("rep stosb" : "+D"(start), "+c"(count) : "a"(1) : "memory"); } // @repeated

// Pushes nine words onto another stack, which takes more than one mark.
long pushed[64];
void push_all(void) { __asm__ volatile("xchg %0, %%rsp\n.rept 9\npush $1\n.endr\nlea -256(%%rsp), %%rsp\npush $1\nmov %0, %%rsp" : "+b"((long *){pushed + 64})::"memory"); }

int main(void) {
    long *pointer = &block.victim;
    page = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    block.victim = 1; // @direct
    work();
    *pointer = 1; // @same
    work();
    *(long *)((char *)pointer - 7) = -1; // @straddling
    work();
    getrandom(pointer, 8, 0); // @kernel
    work();
    clear(block.before, 8192);
    work();
    sink = block.victim; // @read
    block.after[70000] = 1; // @far
    local = 4; // @local
    *page = 5; // @page
    work();
    madvise(page, 4096, MADV_DONTNEED); // @discard
    sigaltstack(&(stack_t){.ss_sp = alternate, .ss_size = sizeof alternate}, 0);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, 0);
    work();
    raise(SIGUSR1); // @signal
    work();
    push_all();
    work();
    return 0; // @end
}
