// A sum without a reduction. The names: sum
int values[1000];

int main(void) {
    long sum = 0;
#pragma omp parallel for num_threads(3) schedule(dynamic, 50)
    for (int i = 0; i < 1000; i++) values[i] = i;
#ifdef FIXED
#pragma omp parallel for num_threads(3) reduction(+ : sum)
#else
#pragma omp parallel for num_threads(3) // @may-race
#endif
    for (int i = 0; i < 1000; i++) sum += values[999 - i]; // @race
    return sum < 0;
}
