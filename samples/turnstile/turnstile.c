/* A turnstile, driven by a string of events: c for a coin, p for a push.
   Usage: turnstile EVENTS

   The regression leaves out a call, and changes no variable. Only a sequence model finds it. */
#include <stdio.h>

static void chime(void) { puts("chime"); }

static void step(char event) {
  static int is_open;
  if (event == 'c' && is_open) {
    puts("refund");
  } else {
    is_open = event == 'c';
  }
  chime(); /* @chime */
} /* @end */

int main(int argc, char **argv) {
  for (const char *event = argc > 1 ? argv[1] : ""; *event; event++) step(*event);
  return 0;
}
