#include <array>
#include <atomic>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

__attribute__((noinline)) void keep(const void *pointer, ...) { asm volatile("" : : "r"(pointer) : "memory"); }

namespace shapes {
enum class Kind : unsigned char { Round, Square };
int created = 3;
struct Named { virtual ~Named() {} int id = 9; };
struct Sized { double size = 1.5; };
struct Shape : Sized, virtual Named {
    static int total;
    Kind kind = Kind::Square;
    __attribute__((noinline)) int grow(const int &by) {
        keep(this, &by); // stop 2
        //= size
        //= this->id
        //= kind => Square
        //= kind == Kind::Square && kind != shapes::Kind::Round => true
        //= by + created
        //= total
        //= shapes::Shape::total
        //= *this => {<shapes::Sized> = {size = 1.5}, <shapes::Named> = {id = 9}, kind = Square}
        //= ((Sized *)this)->size
        //= ((Shape *)(Sized *)this)->id => 9
        //= by => 4
        return id += by;
    }
};
int Shape::total = 12;
}

struct Point { int x, y; };

int main() {
    std::string brief = "hi", lengthy(20, 'z');
    std::wstring wide = L"é!";
    std::string_view view = "viewed";
    std::vector<Point> points{{1, 2}, {3, 4}};
    std::vector<std::vector<int>> rows{{1}, {}, {2, 3}};
    std::vector<bool> flags{true, false, true};
    std::array<int, 2> fixed{7, 8};
    std::map<std::string, long> ages{{"bo", 2}, {"al", 1}, {"cy", 3}};
    std::map<char, long double> weights{{'a', 0.5L}};
    std::set<int> odd{9, 1, 7, 3, 5, 11, 13};
    std::unordered_map<int, std::string> names{{1, "one"}, {2, "two"}};
    std::list<short> chain{4, 5};
    std::deque<int> queue;
    for (int i = 0; i < 300; i++) queue.push_front(i);
    std::optional<int> some = 5, none;
    auto unique = std::make_unique<Point>(Point{5, 6});
    auto shared = std::make_shared<std::string>("ours");
    std::unique_ptr<int> empty;
    std::atomic<int> atomic{6};
    keep(&brief, &lengthy, &wide, &view, &points, &rows, &flags, &fixed, &ages, &weights, &odd, &names);
    keep(&chain, &queue, &some, &none, &unique, &shared, &empty, &atomic);
    keep(nullptr); // stop 1
    //= brief => "hi"
    //= lengthy => "zzzzzzzzzzzzzzzzzzzz"
    //= wide => "é!"
    //= view => "viewed"
    //= brief == "hi" && brief < lengthy && brief[1] == 'i' => true
    //= points => {{x = 1, y = 2}, {x = 3, y = 4}}
    //= points[points.size() - 1].y => 4
    //= points[2] => <index 2 is out of bounds for length 2>
    //= rows => {{1}, {}, {2, 3}}
    //= rows[2][1] => 3
    //= flags => {true, false, true}
    //= flags[2] => true
    //= fixed => {7, 8}
    //= fixed[1] => 8
    //= ages => {["al"] = 1, ["bo"] = 2, ["cy"] = 3}
    //= ages["cy"] => 3
    //= ages["di"] => <no such key>
    //= weights => {[97 'a'] = 0.5}
    //= odd => {1, 3, 5, 7, 9, 11, 13}
    //= odd[5] => 11
    //= names[1] => "one"
    //= names[2] => "two"
    //= chain => {4, 5}
    //= queue[0] * 1000 + queue[299] + queue[200] => 299099
    //= queue.size() => 300
    //= some => 5
    //= none => nullopt
    //= some && *some == 5 && !none => true
    //= unique => # -> {x = 5, y = 6}
    //= unique->y => 6
    //= *shared => "ours"
    //= empty => 0x0
    //= empty == nullptr => true
    //= atomic + 1 => 7
    //= ((std::vector<Point, std::allocator<Point>> *)&points)->size() => 2
    shapes::Shape shape;
    return shape.grow(points[1].y) == shapes::created + shapes::Shape::total;
}
