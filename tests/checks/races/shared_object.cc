// A `shared_ptr` guards its count, and not its object. The names: visits
#include <atomic>
#include <iostream>
#include <memory>
#include <thread>
#include <vector>

struct Page {
#ifdef FIXED
    std::atomic<int> visits{0};
#else
    int visits = 0;
#endif
};

int main() {
    std::vector<std::thread> threads;
    auto page = std::make_shared<Page>();
    for (int i = 0; i < 3; i++) {
        threads.emplace_back([page] {
            std::cout << "before" << std::endl;
            page->visits++; // @race
            std::this_thread::sleep_for(std::chrono::milliseconds(100));
            std::cout << "after" << std::endl;
        });
    }
    page.reset();
    for (auto &thread : threads) thread.join();
}
