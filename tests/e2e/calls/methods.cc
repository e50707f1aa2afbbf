// Methods to call from an expression.
#include <iostream>
#include <memory>
#include <string>
#include <vector>

struct Named {
    std::string name = "unit";
    virtual ~Named() {}
    const std::string &label() const { return name; }
};

struct Shape {
    int id = 3;
    virtual double area() const { return 0; }
    int number() const { return id; }
    static int dimensions() { return 2; }
};

struct Square : Named, Shape {
    double side = 4;
    double area() const override { return side * side; }
    int pick(int) const { return 1; }
    int pick(double) const { return 2; }
    int pick(const char *) const { return 3; }
    int pick(int, int) const { return 4; }
    int pick(const Shape &shape) const { return 50 + shape.id; }
    int access() { return 1; }
    int access() const { return 2; }
    int unused() const { return 9; }
    std::string describe() const { return "a square that is called " + name; }
    void show() const { std::cout << "side " << side; } // @inside
};

struct Root { virtual int who() const { return 1; } };
struct Left : virtual Root { int who() const override { return 2; } };
struct Right : virtual Root {};
struct Both : Left, Right {};

namespace {
struct Hidden { int get() const { return 8; } };
}

template <class T> T twice(T value) { return value + value; }
int id_of(const Shape *shape) { return shape ? shape->id : -1; }
int by_value(std::string text) { return text.size(); }
int fail() { throw 1; }

int main() {
    std::ios::sync_with_stdio(false);
    Square square;
    const Square &constant = square;
    Shape *shape = &square;
    auto owned = std::make_unique<Square>();
    std::vector<int> numbers{4, 5, 6};
    Hidden hidden;
    Both both;
    auto plus_id = [&](int n) { return n + square.id; };
    square.show();
    int used = plus_id(0) + square.pick(1) + square.pick(1.0) + square.pick("") + square.pick(1, 1) + square.pick(*shape) +
               square.access() + constant.access() + square.number() + Shape::dimensions() + hidden.get() +
               square.label().size() + square.describe().size() + twice(1) + twice(1.5) + numbers.at(0) + numbers.size();
    return used == 0; // @here
}
