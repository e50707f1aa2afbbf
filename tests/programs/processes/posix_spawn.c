// posix_spawn reports a missing or unrunnable program as its result, and applies file actions.
#include "check.h"
#include <spawn.h>

int main(int argc, char **argv) {
    if (argc > 1) return say("%s %s", argv[1], getenv("GREETING")), 7;
    char *arguments[] = {argv[0], "spawned", NULL}, *environment[] = {"GREETING=hello", NULL};
    char text[32];
    pid_t child;
    write_file("plain", "text", 0600);
    OK(setenv("PATH", "/usr/bin:/bin", true));
    CHECK_EQ(posix_spawn(&child, "./missing", NULL, NULL, arguments, environment), ENOENT);
    CHECK_EQ(posix_spawnp(&child, "no-such-program", NULL, NULL, arguments, environment), ENOENT);
    CHECK_EQ(posix_spawn(&child, "./plain", NULL, NULL, arguments, environment), EACCES);
    FAILS(wait(NULL), ECHILD);

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "out", O_WRONLY | O_CREAT, 0600);
    posix_spawn_file_actions_addclosefrom_np(&actions, 3);
    CHECK_EQ(posix_spawn(&child, argv[0], &actions, NULL, arguments, environment), 0);
    CHECK_EXITS(child, 7);
    read_file("out", text, sizeof text);
    CHECK_STR(text, "spawned hello\n");
    return passed();
}
