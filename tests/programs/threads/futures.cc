// C++ futures carry values and exceptions between threads, and a static is initialised once.
#include "check.h"
#include <future>
#include <vector>

static std::atomic<int> initialisations;

static int task(int n) {
    static int base = (usleep(1000), ++initialisations * 100);
    if (n % 2) throw n;
    return base + n;
}

int main() {
    std::vector<std::future<int>> futures;
    for (int n = 0; n < 4; n++) futures.push_back(std::async(std::launch::async, task, n));
    int returned = 0, thrown = 0;
    for (auto &future : futures) {
        try {
            returned += future.get();
        } catch (int n) {
            thrown += n;
        }
    }
    CHECK(returned == 202 && thrown == 4 && initialisations == 1);
    return passed();
}
