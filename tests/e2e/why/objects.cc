#include <map>
#include <memory>
#include <string>
#include <vector>

struct Account {
    std::vector<double> payments;
    unsigned balance;
};

unsigned limit(const std::string &name) {
    return 4000000000u + name.size(); // @limit
}

float rate(int count) {
    return count / 8.0f; // @rate
}

std::string title(const char *name) {
    return std::string("Dr ") + name; // @title
}

int main(int argc, char **argv) {
    std::map<std::string, std::unique_ptr<Account>> accounts;
    unsigned most = limit(argv[1]) - 1;
    double cost = rate(argc) * 3.0;
    if (cost > 1)
        abort();
    size_t length = title(argv[1]).size();
    auto &account = accounts[argv[1]]; // @insert
    account->balance = most + cost + length;
}
