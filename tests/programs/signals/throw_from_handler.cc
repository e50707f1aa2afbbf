// The unwinder walks through a signal frame to the faulting function's catch block.
// test-flags: -fnon-call-exceptions
#include "check.h"

static int *volatile nowhere;
static int destroyed;

struct Guard {
    ~Guard() { destroyed++; }
};

static HANDLER(convert) { throw number; }

__attribute__((noipa)) static int dereference() {
    Guard guard;
    return *nowhere;
}

int main() {
    on_signal(SIGSEGV, convert, SA_NODEFER);
    for (int i = 1; i <= 3; i++) {
        try {
            FAIL("read %d", dereference());
        } catch (int number) {
            CHECK(number == SIGSEGV && destroyed == i);
        }
    }
    return passed();
}
