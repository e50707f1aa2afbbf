// signal
__attribute__((noinline)) void overrun(volatile long *words) { for (int i = 0; i < 40; i++) words[i] = 0x4141414141414141; }

__attribute__((noinline)) void victim(void) { long words[2]; overrun(words); } // @failure

int main(void) {
    victim();
    return 0;
}
