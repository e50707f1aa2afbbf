// A System V segment carries a child's store, and a semaphore says when. Detaching goes by where
// its pages are now.
#include "check.h"
#include <sys/sem.h>
#include <sys/shm.h>

int main(void) {
    int segment = OK(shmget(IPC_PRIVATE, 2 * PAGE, 0600));
    char *memory = OK(shmat(segment, NULL, 0));
    OK(shmctl(segment, IPC_RMID, NULL));
    struct shmid_ds status;
    OK(shmctl(segment, IPC_STAT, &status));
    CHECK(status.shm_segsz == 2 * PAGE && status.shm_nattch == 1);

    int semaphore = OK(semget(IPC_PRIVATE, 1, 0600));
    pid_t child = OK(fork());
    if (child == 0) {
        strcpy((char *)OK(shmat(segment, NULL, 0)) + PAGE, "hello");
        OK(semop(semaphore, &(struct sembuf){0, 3, 0}, 1));
        _exit(7);
    }
    unsigned short value = 0;
    OK(semop(semaphore, &(struct sembuf){0, -1, 0}, 1));
    OK(semctl(semaphore, 0, GETALL, &value));
    OK(semctl(semaphore, 0, IPC_RMID));
    CHECK_EQ(value, 2);
    CHECK_STR(memory + PAGE, "hello");
    CHECK_EXITS(child, 7);

    char *moved = map_pages(2, RW);
    OK(mremap(OK(shmat(segment, NULL, 0)), 2 * PAGE, 2 * PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, moved));
    OK(shmdt(moved));
    FAILS(shmdt(moved), EINVAL);

    // What has replaced a part of the segment stays.
    OK(mmap(memory + PAGE, PAGE, RW, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0));
    memory[PAGE] = 7;
    OK(shmdt(memory));
    FAILS(mprotect(memory, PAGE, RW), ENOMEM);
    CHECK_EQ(((volatile char *)memory)[PAGE], 7);
    return passed();
}
