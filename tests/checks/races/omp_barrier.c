// A thread reads its neighbour's part with no barrier before. The names: `parts[
#include <omp.h>
int parts[3], seen[3], total, finished;

int main(void) {
#pragma omp parallel num_threads(3)
    {
        int me = omp_get_thread_num();
        parts[me] = me + 1; // @race
#ifdef FIXED
#pragma omp barrier
#endif
        seen[me] = parts[(me + 1) % 3]; // @race
#pragma omp barrier
#pragma omp critical
        total += seen[me];
#pragma omp atomic write
        finished = 1;
    }
    return total > 6;
}
