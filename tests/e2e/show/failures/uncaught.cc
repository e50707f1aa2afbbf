// exception
#include <stdexcept>
#include <string>

[[gnu::noinline]] void check(int n) {
    if (n == 0)
        throw std::logic_error("caught");
    if (n == 1)
        throw std::runtime_error("not caught"); // @failure
}

int main(int argc, char **) {
    try { check(argc - 1); } catch (const std::logic_error &) {}
    try {
        check(argc);
    } catch (...) {
        throw;
    }
}
