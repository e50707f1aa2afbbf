// Prints, on each line, an expression, a tab, and its value as the library itself gives it.
#include <algorithm>
#include <array>
#include <atomic>
#include <deque>
#include <iostream>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <stack>
#include <string>
#include <tuple>
#include <typeinfo>
#include <unordered_map>
#include <unordered_set>
#include <variant>
#include <vector>

static std::string text(bool value) { return value ? "true" : "false"; }
static std::string text(int value) { return std::to_string(value); }
static std::string text(std::size_t value) { return std::to_string(value); }
static std::string text(const std::string &value) { return '"' + value + '"'; }
template <class Key, class Value> std::string text(const std::pair<const Key, Value> &entry) {
    return '[' + text(entry.first) + "] = " + text(entry.second);
}
template <class Range> auto text(const Range &range) -> decltype(range.begin(), std::string()) {
    std::string all;
    for (const auto &element : range)
        all += (all.empty() ? "" : ", ") + text(element);
    return '{' + all + '}';
}
template <class... Parts> std::string text(const std::tuple<Parts...> &tuple) {
    return std::apply([](auto &first, auto &...rest) { return '{' + text(first) + ((", " + text(rest)) + ...) + '}'; }, tuple);
}
template <class... Parts> std::string text(const std::variant<Parts...> &variant) {
    return std::visit([](auto &held) { return text(held); }, variant);
}

#define SHOW_AS(expression, value) std::cout << expression "\t" << text(value) << '\n'
#define SHOW(value) SHOW_AS(#value, value)

struct Named { virtual ~Named() = default; int name = 1; };
struct Shape { virtual ~Shape() = default; int sides = 0; };
struct Circle : Named, Shape { int radius = 5; };

int main() {
    std::string brief = "hi", lengthy(40, 'x');
    std::vector<int> numbers{3, 1, 2}, none;
    std::vector<std::string> words{brief, lengthy};
    std::array<int, 2> fixed{8, 9};
    std::deque<int> queue;
    for (int number = 0; number < 3000; number++) queue.push_front(number);
    std::deque<std::string> names{"b"};
    names.push_front("a");
    std::list<int> chain{4, 5, 6};
    std::map<std::string, int> ages{{"al", 1}, {"bo", 2}, {"cy", 3}, {"di", 4}};
    std::set<int> primes{7, 2, 5, 3, 11, 13};
    std::multimap<int, std::size_t> twice{{1, 2}, {1, 3}};
    std::unordered_map<int, std::string> spelt{{1, "one"}, {2, "two"}, {30, "thirty"}};
    std::unordered_set<int> seen{10, 20, 30};
    std::optional<int> some = 4;
    auto owned = std::make_unique<int>(6);
    auto shared = std::make_shared<std::string>("both");
    std::atomic<int> counter{12};
    std::tuple<int, std::string, bool> row{1, "a", true};
    std::variant<int, std::string, std::vector<int>> first = 7, last = numbers;
    std::unique_ptr<Shape> round = std::make_unique<Circle>(), plain = std::make_unique<Shape>();
    Shape &shape = *round;

    SHOW(brief); SHOW(lengthy); SHOW(numbers); SHOW(none); SHOW(words); SHOW(fixed); SHOW(names);
    SHOW(queue.size()); SHOW(queue[0]); SHOW(queue[1500]); SHOW(queue[2999]); SHOW(chain);
    SHOW(ages); SHOW(ages["cy"]); SHOW(primes); SHOW(twice); SHOW(spelt); SHOW(seen);
    SHOW(some.value()); SHOW(*owned); SHOW(*shared); SHOW(counter.load());
    SHOW(row); SHOW_AS("row.1", std::get<1>(row));
    SHOW(first); SHOW(last); SHOW(last.index()); SHOW_AS("last.2[0]", std::get<2>(last)[0]);
    SHOW_AS("round->radius", dynamic_cast<Circle &>(shape).radius);
    std::cout.flush(); // @shown
}
