// Crashes if its argument is 7. Before that: a long loop, calls, a struct and buffered output.
#include <stdio.h>
#include <stdlib.h>

struct account {
    int balance;
    int history[3];
};

static int entries;

static void post(struct account *account, int amount) {
    account->history[entries % 3] = amount;
    account->balance += amount; // @post
    entries++;
}

static int audit(int rounds) {
    int sum = 0;
    for (int round = 0; round < rounds; round++)
        sum += round; // @round
    return sum;
}

int main(int argc, char **argv) {
    int code = atoi(argv[argc - 1]);
    struct account account = {0};
    printf("opening with %d\n", code); // @greet
    for (int day = 1; day <= 200; day++)
        post(&account, day);
    if (code == 7) // @part
        account.balance += audit(5000) > 0; // @audit
    post(&account, code); // @meet
    printf("closing\n");
    fflush(stdout);
    return account.balance / (code - 7) == 0; // @crash
}
