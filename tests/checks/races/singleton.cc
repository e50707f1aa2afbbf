// A setting is made on first use, without a static's guard or `call_once`. The names: `level`
#include <mutex>
#include <string>
#include <thread>
int level;
std::once_flag once;

static size_t use() {
    static std::string name(50, 'x');
#ifdef FIXED
    std::call_once(once, [] { level = 3; });
#else
    if (level == 0) level = 3; // @race
#endif
    return name.size() + name[7] + level; // @may-race
}

int main() {
    size_t results[2];
    std::thread one([&] { results[0] = use(); }), two([&] { results[1] = use(); });
    one.join();
    two.join();
    return results[0] != results[1];
}
