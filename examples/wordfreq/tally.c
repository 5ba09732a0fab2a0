#include "tally.h"

#include <stdlib.h>
#include <string.h>

/* The word's slot, or the empty one where it belongs. */
static struct count *find(const struct tally *tally, const char *word)
{
    size_t at = 0;
    for (const char *letter = word; *letter; letter++)
        at = at * 131 + (unsigned char)*letter;
    for (;; at++) {
        struct count *slot = &tally->slots[at % tally->capacity];
        if (!slot->word || strcmp(slot->word, word) == 0)
            return slot;
    }
}

static bool grow(struct tally *tally)
{
    struct tally larger = {NULL, tally->capacity * 2 + 61, tally->used};
    larger.slots = calloc(larger.capacity, sizeof *larger.slots);
    if (!larger.slots)
        return false;
    for (size_t i = 0; i < tally->capacity; i++)
        if (tally->slots[i].word)
            *find(&larger, tally->slots[i].word) = tally->slots[i];
    free(tally->slots);
    *tally = larger;
    return true;
}

bool tally_add(struct tally *tally, const char *word)
{
    if (tally->used >= tally->capacity / 2 && !grow(tally))
        return false;
    struct count *slot = find(tally, word);
    if (!slot->word) {
        slot->word = strdup(word);
        if (!slot->word)
            return false;
        tally->used++;
    }
    slot->times++;
    return true;
}

static int commonest_first(const void *left, const void *right)
{
    const struct count *a = left, *b = right;
    if (a->times != b->times)
        return a->times > b->times ? -1 : 1;
    return a->word ? strcmp(a->word, b->word) : 0;
}

void tally_rank(struct tally *tally)
{
    if (tally->slots)
        qsort(tally->slots, tally->capacity, sizeof *tally->slots, commonest_first);
}

void tally_free(struct tally *tally)
{
    for (size_t i = 0; i < tally->capacity; i++)
        free(tally->slots[i].word);
    free(tally->slots);
}
