// exception
#include <cstdio>
#include <cstdlib>
#include <stdexcept>

__attribute__((noinline)) static void check(int count) {
    if (count < 5) throw std::runtime_error("too few"); // @failure
}

__attribute__((noinline)) static void promise(int count) noexcept { check(count); }

int main(int argc, char **) {
    std::set_terminate([] {
        try {
            std::rethrow_exception(std::current_exception());
        } catch (const std::exception &error) {
            std::puts(error.what());
        }
        std::_Exit(7);
    });
    promise(argc);
}
