// An array is allocated for the size of a pointer.
// finding: overflow
#include "../cases.h"

int main(void) {
    struct Point { double x, y; } *point = (Point *)new char[EITHER(sizeof point, sizeof *point)]; // @allocated
    point->y = 1; // @access
    delete[] (char *)point;
    return 0;
}
