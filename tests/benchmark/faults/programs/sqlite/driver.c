/* Usage: driver SCRIPT. Runs each line of SCRIPT in a database in memory, and prints its rows or
   its error. */
#include <stdio.h>

#include "sqlite3.h"

static int print_row(void *unused, int count, char **values, char **names) {
  for (int i = 0; i < count; i++)
    printf("%s%c", values[i] ? values[i] : "NULL", i + 1 < count ? '|' : '\n');
  return 0;
}

int main(int argc, char **argv) {
  static char line[1 << 16];
  sqlite3 *db;
  FILE *file = argc == 2 ? fopen(argv[1], "r") : NULL;
  if (!file || sqlite3_open(":memory:", &db) != SQLITE_OK) return 2;
  while (fgets(line, sizeof line, file))
    if (sqlite3_exec(db, line, print_row, NULL, NULL) != SQLITE_OK)
      printf("error: %s\n", sqlite3_errmsg(db));
  return sqlite3_close(db) != SQLITE_OK;
}
