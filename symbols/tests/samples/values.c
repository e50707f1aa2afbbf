#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum colour { RED, GREEN = 5, BLUE = -2 };
enum access { READ = 1, WRITE = 2, EXECUTE = 4 };
struct bits { unsigned low : 3; int negative : 5; unsigned long wide : 40; bool flag : 1; };
struct node { int value; struct node *next; };
typedef struct { short x, y; } point;
struct record {
    const char *name;
    char tag[8];
    point corners[2];
    union { int whole; float real; };
    enum colour colour;
};

int grid[2][3] = {{1, 2, 3}, {4, 5, 6}};
long double precise = 1.0L / 3;
__int128 huge = (__int128)1 << 100;
uint8_t bytes[3] = {0, 200, 65};
int many[300];
static volatile unsigned counter = 4000000000u;

__attribute__((noinline)) void keep(void *pointer, ...) { __asm__ volatile("" : : "r"(pointer) : "memory"); }

__attribute__((noinline)) int inspect(int count, struct node *list) {
    static int calls = 7;
    struct bits bits = {5, -3, 1099511627775, true};
    struct record record = {"first \"one\"\n", "tag", {{1, 2}, {3, -4}}, {.whole = 0x3fc00000}, BLUE};
    enum access mode = READ | EXECUTE;
    char letter = 'a';
    double ratio = 2.5;
    int squares[count];
    int (*callback)(int, struct node *) = inspect;
    char *missing = NULL, *wild = (char *)8;
    for (int i = 0; i < count; i++) squares[i] = i * i;
    keep(&calls, &bits, &record, &mode, &letter, &ratio, squares, &callback, &missing, &wild, &count, &list);
    keep(stderr);
    keep(NULL); // stop 1
    //= count
    //= calls
    //= bits
    //= bits.negative * 2
    //= bits.wide + 1
    //= bits.low - 6 < 0 => 1
    //= record
    //= record.corners[1].y
    //= record.real
    //= record.colour == BLUE
    //= (enum colour)5
    //= (int)BLUE
    //= mode
    //= letter
    //= letter + 1
    //= ratio * 3
    //= 7 / 2 + 7 % 4 * 1.5
    //= -7 / 2
    //= -1 < 1u
    //= counter
    //= counter + counter
    //= counter >> 4 | 1
    //= ~count & 0xff
    //= (unsigned char)300 + 0
    //= (int)-ratio
    //= count > 3 && !missing
    //= missing && *missing
    //= count == 4 ? ratio : 1
    //= *list
    //= list->next->value
    //= list[0].next[0].next
    //= &list->next
    //= &grid[1][2] - &grid[0][0]
    //= *(grid[1] + 1)
    //= grid
    //= grid[0][1]@3
    //= *(point *)&record.corners[1]
    //= ((struct node *)list)->value
    //= sizeof(struct record) + sizeof grid + sizeof(unsigned long)
    //= callback
    //= callback == inspect
    //= precise
    //= precise / 7 + 1
    //= precise == (double)precise => 0
    //= precise == 1.0L / 3 => 1
    //= huge
    //= $rsp
    //= $rax + $ecx
    //= 'values.c'::counter
    //~ squares => {0, 1, 4, 9}
    //~ sizeof squares => 16
    //~ squares[3] => 9
    //= bytes => {0, 200, 65}
    //= record.tag == "tag" && record.name != "first" && record.tag < "tah" => 1
    //= missing == "" => 0
    //= missing => 0x0
    //= wild => <unreadable memory at 0x8>
    //~ *list->next->next => <unreadable memory at 0x0>
    //~ count / (count - 4) => <division by zero>
    //= huge / 1024 / 1099511627776 => 1125899906842624
    //up
    //= first
    {
        int count = 99;
        keep(&count); // stop 2
        //~ count => 99
    }
    int later = calls++;
    keep(&later);
    return later;
}

int main(void) {
    struct node second = {2, NULL}, first = {1, &second};
    return inspect(4, &first) + counter == 0;
}
