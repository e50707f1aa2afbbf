// A plain flag in the place of an atomic one. The names: `done`
#include <atomic>
#include <thread>
#ifdef FIXED
std::atomic<bool> done;
#define FINISH() done.store(true, std::memory_order_release)
#else
volatile bool done;
#define FINISH() done = true
#endif
int result;

int main() {
    std::thread worker([] {
        result = 5; // @may-race
        FINISH(); // @race
    });
    while (!done) std::this_thread::yield(); // @race
    int seen = result; // @may-race
    worker.join();
    return seen != 5;
}
