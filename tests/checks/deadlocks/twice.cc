// The only thread takes a lock that it holds.
#include <mutex>
std::mutex cache;

static void evict() {
    std::lock_guard held(cache); // @waits
}

int main() {
    std::lock_guard held(cache); // @holds
    evict();
}
