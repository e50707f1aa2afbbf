// signal
#include <exception>

int main(int argc, char **) {
    try { throw argc; } catch (int) {}
    std::terminate(); // @failure
}
