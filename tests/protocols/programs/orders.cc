#include <cassert>
#include <cstdio>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

struct Stock {
    std::vector<int> orders;
    std::map<std::string, int> prices;
    int left = 10;
};

struct Item { virtual ~Item() = default; int id = 1; };
struct Pen : Item { int id = 2; } pen;
Item &item = pen;

static void sell(Stock &stock, int count) {
    if (count == 0)
        throw std::invalid_argument("nothing"); // @throws
    stock.orders.push_back(count); // @pushes
    stock.left -= count; // @writes
    std::printf("sold %d\n", count); // @prints
    std::fflush(stdout);
}

int main(int count, char **words) {
    Stock stock; // @begins
    stock.prices["pen"] = 3;
    for (int index = 1; index < count; index++) {
        try {
            sell(stock, std::stoi(words[index])); // @calls
        } catch (const std::invalid_argument &) {
        }
    }
    assert(stock.left >= 0); // @fails
}
