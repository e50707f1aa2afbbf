// A reference outlives the growth of its vector.
// finding: use-after-free
// builds: -O0 | -O2 | -lmimalloc
#include "../cases.h"
#include <vector>

int main(void) {
    std::vector<long> numbers(8, 1); // @allocated
    ONLY_RIGHT(numbers.reserve(100));
    long *last = &numbers.back();
    numbers.push_back(2); // @freed
    HIDE(last);
    printf("%d\n", *last == 1); // @access
    return 0;
}
