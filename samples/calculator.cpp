// Evaluates an expression in reverse Polish notation. Division takes its operands in the wrong
// order, so dividing zero by something throws.
//
//   calculator 0 5 /    fails: it reports a division by zero
//   calculator 5 5 /    passes

#include <iostream>
#include <stdexcept>
#include <string>
#include <vector>

static long pop(std::vector<long> &stack) {
    if (stack.empty())
        throw std::runtime_error("too few operands");
    long top = stack.back();
    stack.pop_back();
    return top;
}

static long divide(long dividend, long divisor) {
    if (divisor == 0) // @zero
        throw std::runtime_error("division by zero");
    return dividend / divisor;
}

static void apply(std::vector<long> &stack, const std::string &word) {
    if (word != "+" && word != "-" && word != "/") {
        stack.push_back(std::stol(word));
        return;
    }
    long right = pop(stack);
    long left = pop(stack);
    if (word == "+")
        stack.push_back(left + right);
    else if (word == "-")
        stack.push_back(left - right);
    else
        stack.push_back(divide(right, left));
}

int main(int argc, char **argv) {
    std::vector<long> stack;
    try {
        for (int i = 1; i < argc; i++)
            apply(stack, argv[i]);
        std::cout << pop(stack) << '\n';
    } catch (const std::exception &error) {
        std::cerr << "calculator: " << error.what() << '\n';
        return 1;
    }
    return 0;
}
