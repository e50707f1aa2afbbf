// Two objects delete one array.
// finding: double-free
#include "../cases.h"

struct Buffer {
    char *bytes;
    Buffer() { bytes = new char[64]; } // @allocated
    ~Buffer() { delete[] bytes; } // @freed @access
};

int main(void) {
    Buffer first;
    {
        EITHER(Buffer, Buffer &) second = first;
        second.bytes[0] = 1;
    }
    return 0;
}
