/* wordfreq prints the commonest words of some files, or of its input. */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tally.h"

enum { LONGEST_WORD = 255 }; /* longer ones are counted by their start */

static _Noreturn void fail(const char *what)
{
    perror(what);
    exit(1);
}

static void count_words(struct tally *tally, FILE *file, const char *name)
{
    char word[LONGEST_WORD + 1];
    size_t length = 0;
    int letter;
    do {
        letter = getc(file);
        if (isalpha(letter) || letter > 127) {
            if (length < LONGEST_WORD)
                word[length++] = (char)tolower(letter);
        } else if (length) {
            word[length] = '\0';
            length = 0;
            if (!tally_add(tally, word))
                fail(name);
        }
    } while (letter != EOF);
    if (ferror(file))
        fail(name);
}

int main(int argc, char **argv)
{
    struct tally tally = {0};
    int wanted = 10, option;
    while ((option = getopt(argc, argv, "n:")) != -1) {
        if (option != 'n' || (wanted = atoi(optarg)) < 1) {
            fputs("usage: wordfreq [-n COUNT] [FILE...]\n", stderr);
            return 2;
        }
    }
    if (optind == argc)
        count_words(&tally, stdin, "stdin");
    for (int i = optind; i < argc; i++) {
        FILE *file = fopen(argv[i], "r");
        if (!file)
            fail(argv[i]);
        count_words(&tally, file, argv[i]);
        fclose(file);
    }
    tally_rank(&tally);
    for (size_t i = 0; i < tally.used && i < (size_t)wanted; i++)
        printf("%7zu %s\n", tally.slots[i].times, tally.slots[i].word);
    tally_free(&tally);
    return 0;
}
