// A name that is too long runs over into the pointer next to it. The crash comes much later.
//
//   ttd record -o stray.ttd -- ./stray_write
//   ttd gdb stray.ttd --at end
//   (gdb) watch -l account->balance
//   (gdb) reverse-continue

#include <stdio.h>

struct account {
    char name[8];
    long *balance;
};

static long balances[2];
static struct account accounts[2] = {{"", &balances[0]}, {"", &balances[1]}};

static void set_name(struct account *account, const char *name) {
    for (int i = 0; name[i]; i++)
        account->name[i] = name[i]; // @stray
}

static long deposit(struct account *account, long amount) {
    *account->balance += amount; // @crash
    return *account->balance;
}

int main(void) {
    set_name(&accounts[0], "Ada"); // @first
    set_name(&accounts[1], "Maximilianovna"); // @long
    for (long day = 0; day < 1000000; day++)
        deposit(&accounts[0], day);
    printf("%ld\n", deposit(&accounts[1], 5)); // @last
    return 0;
}
