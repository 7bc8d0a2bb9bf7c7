// What `run debug` stops in.
#include <stdio.h>

static int weigh(int count, int weight) {
    int total = 0;
    for (int i = 1; i <= count; i++) total += i * weight;
    return total; // The breakpoint.
}

int main(void) {
    printf("%d\n", weigh(10, 3));
}
