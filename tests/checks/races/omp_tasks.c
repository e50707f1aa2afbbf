// A task's result is read before the task is waited for. The names: `answer`
#include <unistd.h>
int answer, seen;

static int fibonacci(int n) {
    int a, b;
    if (n < 2) return n;
#pragma omp task shared(a)
    a = fibonacci(n - 1);
#pragma omp task shared(b)
    b = fibonacci(n - 2);
#pragma omp taskwait
    return a + b;
}

int main(void) {
#pragma omp parallel num_threads(3)
#pragma omp single
    {
        seen = fibonacci(12);
#pragma omp task
        answer = 42; // @race
        usleep(200000);
#ifdef FIXED
#pragma omp taskwait
#endif
        seen += answer; // @race
    }
}
