// A static program that relocates itself.
// test-flags: -fPIE -static-pie
#include "linkage.h"

int main(void) { return check_linkage(ET_DYN, false); }
