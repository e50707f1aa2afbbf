// An uncaught C++ exception prints its message and aborts.
// test-signal: SIGABRT
#include "check.h"
#include <stdexcept>

int main() {
    say("before");
    throw std::runtime_error("nobody catches this");
}
