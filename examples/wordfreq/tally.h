/* A hash table that counts words. */
#ifndef TALLY_H
#define TALLY_H

#include <stdbool.h>
#include <stddef.h>

struct count {
    char *word;
    size_t times;
};

/* Starts as all zeros. */
struct tally {
    struct count *slots;
    size_t capacity;
    size_t used;
};

/* Counts a copy of the word. False means that memory ran out. */
bool tally_add(struct tally *tally, const char *word);

/* Puts the words in the first `used` slots, commonest first. No more can be added after it. */
void tally_rank(struct tally *tally);

void tally_free(struct tally *tally);

#endif
