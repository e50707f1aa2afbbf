// Usage: driver INPUT [EXPECTED]. Each line of INPUT has a conversion, its flags, a count of digits
// and a number. Prints the results or, given EXPECTED, asserts that they are its lines.
#include <cassert>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "double-conversion.h"

using double_conversion::DoubleToStringConverter;
using double_conversion::StringBuilder;
using double_conversion::StringToDoubleConverter;

constexpr int kSize = 512;

static void parse(bool is_single, int flags, const char *number, char *result) {
  StringToDoubleConverter converter(flags, 0.0, -1.0, "Infinity", "NaN");
  int used, length = strlen(number);
  double value = is_single ? converter.StringToFloat(number, length, &used)
                           : converter.StringToDouble(number, length, &used);
  snprintf(result, kSize, "%a from %d characters", value, used);
}

static void format(const char *style, int flags, int digits, double value, char *result) {
  DoubleToStringConverter converter(flags, "Infinity", "NaN", 'e', -6, 21, 6, 2);
  StringBuilder builder(result, kSize);
  bool done = !strcmp(style, "shortest")      ? converter.ToShortest(value, &builder)
              : !strcmp(style, "single")      ? converter.ToShortestSingle(value, &builder)
              : !strcmp(style, "fixed")       ? converter.ToFixed(value, digits, &builder)
              : !strcmp(style, "exponential") ? converter.ToExponential(value, digits, &builder)
                                              : converter.ToPrecision(value, digits, &builder);
  if (!done) builder.AddString("refused");
  builder.Finalize();
}

int main(int argc, char **argv) {
  FILE *input = argc >= 2 ? fopen(argv[1], "r") : nullptr;
  FILE *expectations = argc == 3 ? fopen(argv[2], "r") : nullptr;
  if (!input || (argc == 3 && !expectations)) return 2;
  char conversion[16], number[kSize], actual[kSize], expected[kSize];
  int flags, digits;
  while (fscanf(input, "%15s %d %d '%511[^']'", conversion, &flags, &digits, number) == 4) {
    if (!strncmp(conversion, "parse", 5))
      parse(!strcmp(conversion, "parse-single"), flags, number, actual);
    else
      format(conversion, flags, digits, strtod(number, nullptr), actual);
    if (!expectations) {
      puts(actual);
      continue;
    }
    int found = fscanf(expectations, " %511[^\n]", expected);
    assert(found == 1);
    assert(strcmp(actual, expected) == 0);
  }
  return 0;
}
