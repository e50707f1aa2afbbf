// Read-only code and plain data are patched through /proc/self/mem, as Julia's compiler does.
#include "code.h"

static volatile int data = 1;

int main(void) {
    char *code = map_pages(1, RW), next[RETURN_SIZE];
    emit_return(code, 1);
    OK(mprotect(code, PAGE, RX));
    CHECK_EQ(call(code), 1);
    int memory = OK(open("/proc/self/mem", O_RDWR));
    CHECK_EQ(pwrite(memory, &(int){5}, sizeof data, (off_t)&data), sizeof data);
    CHECK_EQ(data, 5);
    emit_return(next, 2);
    // A hardened kernel refuses to write to a read-only page.
    bool patched = pwrite(memory, next, RETURN_SIZE, (off_t)code) == RETURN_SIZE;
    CHECK_EQ(call(code), patched ? 2 : 1);
    return passed();
}
