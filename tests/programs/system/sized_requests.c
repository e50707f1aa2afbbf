// Requests whose size is not in their number, or in a length in bytes, replay all that they wrote.
// test-output: varies
#include "check.h"
#include <linux/fiemap.h>
#include <linux/filter.h>
#include <linux/fs.h>
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/shm.h>

static unsigned long buffer[512];

// Not every kernel and file system has each of these, and what they write is only printed.
#define SHOW(call) (memset(buffer, 0x5a, sizeof buffer), show(#call, call))

static void show(const char *call, long result) {
    unsigned long digest = 0;
    for (int i = 0; i < COUNT(buffer); i++) digest = digest * 31 + buffer[i];
    say("%s = %ld, %lx", call, result, digest);
    machine_has(result != -1, call);
}

static void socket_filter(void) {
    struct sock_filter code[] = {BPF_STMT(BPF_LD | BPF_IMM, 7), BPF_STMT(BPF_RET | BPF_K, 99)};
    int fd = OK(socket(AF_UNIX, SOCK_DGRAM, 0));
    struct sock_fprog program = {COUNT(code), code};
    OK(setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof program));
    OK(getsockopt(fd, SOL_SOCKET, SO_GET_FILTER, buffer, &(socklen_t){COUNT(code)}));
    CHECK(!memcmp(buffer, code, sizeof code));
}

static int list_extents(int fd) {
    struct fiemap head = {.fm_length = -1, .fm_flags = FIEMAP_FLAG_SYNC, .fm_extent_count = 4};
    return ioctl(fd, FS_IOC_FIEMAP, memcpy(buffer, &head, sizeof head));
}

static void files(void) {
    int fd = create_file("file", 0);
    write_text(fd, "data");
    SHOW(list_extents(fd));
    SHOW(ioctl(fd, FS_IOC_FSGETXATTR, buffer));
    SHOW(ioctl(fd, FS_IOC_GETFSLABEL, buffer));
    SHOW(fcntl(fd, F_GET_RW_HINT, buffer));

    enum { CACHESTAT = 451, STATMOUNT = 457, LISTMOUNT = 458 };
    SHOW(syscall(CACHESTAT, fd, (long[]){0, 0}, buffer, 0));
    SHOW(syscall(LISTMOUNT, (long[]){24, -1, 0}, buffer, 8, 0));
    long mount[] = {24, buffer[0], 0x3f};
    SHOW(syscall(STATMOUNT, mount, buffer, sizeof buffer, 0));
    SHOW(syscall(SYS_move_pages, 0, 2, (void *[]){buffer, &fd}, NULL, buffer, 0));
}

static void system_v(void) {
    unsigned short values[] = {3, 1, 4}, got[3] = {};
    int set = OK(semget(IPC_PRIVATE, COUNT(values), 0600));
    OK(semctl(set, 0, SETALL, values));
    OK(semctl(set, 0, GETALL, got));
    OK(semctl(set, 0, IPC_RMID));
    CHECK(!memcmp(got, values, sizeof values));
    SHOW(semctl(0, 0, SEM_INFO, buffer));
    SHOW(shmctl(0, IPC_INFO, (void *)buffer));
    SHOW(shmctl(0, SHM_INFO, (void *)buffer));
    SHOW(msgctl(0, MSG_INFO, (void *)buffer));
}

static THREAD(all_of_them) {
    socket_filter();
    files();
    system_v();
    return NULL;
}

int main(void) {
    all_of_them(NULL);
    run_threads(all_of_them, 1);
    // The kernel would give the recorder's own vector. Libraries fall back to /proc/self/auxv.
    enum { GET_AUXV = 0x41555856 };
    CHECK(prctl(GET_AUXV, buffer, sizeof buffer, 0, 0) > 0 || errno == EINVAL);
    return passed();
}
