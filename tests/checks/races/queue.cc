// A statistic is kept outside the lock of a queue. The names: `taken`
#include <condition_variable>
#include <deque>
#include <mutex>
#include <string>
#include <thread>
std::mutex lock;
std::condition_variable filled;
std::deque<std::string> queue;
size_t taken;

static void consume() {
    std::unique_lock held(lock);
    filled.wait(held, [] { return !queue.empty(); });
    std::string item = std::move(queue.front());
    queue.pop_front();
#ifndef FIXED
    held.unlock();
#endif
    taken += item.size(); // @race
}

int main() {
    std::thread one(consume), two(consume);
    for (int i = 0; i < 2; i++) {
        std::lock_guard held(lock);
        queue.emplace_back(40, 'x');
        filled.notify_one();
    }
    one.join();
    two.join();
}
