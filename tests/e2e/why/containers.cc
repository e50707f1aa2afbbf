#include <iostream>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

struct Rule {
    virtual long apply(long amount) const = 0;
};

struct Fee : Rule {
    long fee;
    __attribute__((noipa)) long apply(long amount) const override {
        return amount - fee; // @apply
    }
};

__attribute__((noipa)) void check(long balance) {
    if (balance < 0) // @check
        throw std::range_error("overdrawn"); // @throw
}

int main(int argc, char **argv) {
    std::vector<long> amounts;
    std::string line;
    while (std::getline(std::cin, line))
        amounts.push_back(std::stol(line)); // @push
    std::map<std::string, long> fees;
    fees["other"] = std::stol(argv[2]); // @unused
    fees["wire"] = std::stol(argv[1]); // @fee
    Fee fee;
    fee.fee = fees["wire"];
    const Rule *volatile rule = &fee;
    check(rule->apply(amounts[1]));
}
