// exception
#include <vector>

int main(int argc, char **) {
    std::vector<int> numbers{1, 2};
    return numbers.at(argc + 5); // @failure
}
