// A constructor leaves out a number, which a comparison then uses.
// finding: uninitialised
#include "../cases.h"

struct Gauge {
    double reading, scale;
    Gauge() : reading(2) { ONLY_RIGHT(scale = 1); }
};

int main(void) {
    Gauge gauge;
    if (gauge.reading * gauge.scale > 10.0) puts("high"); // @access
    return 0;
}
