// C++ exceptions unwind through destructors, through libc and out of a rethrow.
#include "check.h"
#include <stdexcept>
#include <string>
#include <vector>

static std::string unwound;

struct Frame {
    char name;
    ~Frame() { unwound += name; }
};

__attribute__((noipa)) static int descend(char name) {
    Frame frame{name};
    return name == 'd' ? std::vector<int>().at(1) : descend(name + 1);
}

int main() {
    for (int i = 0; i < 20; i++) {
        unwound.clear();
        try {
            try {
                int pair[2] = {};
                qsort(pair, 2, sizeof(int), [](auto *, auto *) { return descend('a'); });
            } catch (const std::bad_alloc &) {
                FAIL("the wrong handler ran");
            } catch (...) {
                unwound += '!';
                throw;
            }
        } catch (const std::out_of_range &) {
            unwound += '.';
        }
        CHECK_STR(unwound.c_str(), "dcba!.");
    }
    return passed();
}
