// A program is executed by descriptor, relative to a folder, and from memory alone.
#include "check.h"
#include <sys/sendfile.h>

int main(int argc, char **argv) {
    if (argc > 1) return say("%s", argv[1]), 7;
    int file = OK(open(argv[0], O_RDONLY | O_CLOEXEC)), folder = OK(open(".", O_PATH));
    int path_only = OK(open(argv[0], O_PATH | O_CLOEXEC));
    int memory = OK(memfd_create("copy", MFD_CLOEXEC));
    while (OK(sendfile(memory, file, NULL, 1 << 20))) {}
    char *ways[] = {"file", "path", "memory", "folder"};
    int descriptors[] = {file, path_only, memory};
    for (int way = 0; way < COUNT(ways); way++) {
        char *arguments[] = {"program", ways[way], NULL};
        pid_t child = OK(fork());
        if (child == 0) {
            OK(chdir("/"));
            if (way < COUNT(descriptors)) OK(fexecve(descriptors[way], arguments, environ));
            OK(syscall(SYS_execveat, folder, argv[0], arguments, environ, 0));
        }
        CHECK_EXITS(child, 7);
    }
    return passed();
}
