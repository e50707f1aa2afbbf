// Reads a temperature on each line, and answers whether to heat. It should keep a room from 17 to 23 degrees.
// Built with -DMENDED it does.
//
//   ttd drive room.toml -o found -- ./thermostat

#include <stdbool.h>
#include <stdio.h>

static bool decide(int temperature, bool is_heating, int steps_on) {
    if (temperature <= 17)
        return true;
#ifndef MENDED
    // It stays on for seven steps to spare the relay, however warm the room is.
    if (is_heating && steps_on < 7)
        return true;
#endif
    return is_heating && temperature < 22;
}

int main(void) {
    int temperature, steps_on = 0;
    bool is_heating = false;
    while (scanf("%d", &temperature) == 1) {
        is_heating = decide(temperature, is_heating, steps_on);
        steps_on = is_heating ? steps_on + 1 : 0;
        printf("%d\n", is_heating);
    }
}
