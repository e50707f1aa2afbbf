// A result is read before its future is ready. The names: `progress`
#include <future>
#include <stdexcept>
#include <string>
int progress, seen;

int main() {
    std::promise<std::string> greeting;
    auto work = std::async(std::launch::async, [text = greeting.get_future()]() mutable {
        auto length = text.get().size();
        progress = 100; // @race
        return length;
    });
    greeting.set_value(std::string(100, 'x'));
#ifdef FIXED
    work.wait();
#endif
    seen = progress; // @race
    auto failing = std::async(std::launch::async, [] { throw std::runtime_error("no"); });
    failing.wait();
    return work.get() != 100;
}
