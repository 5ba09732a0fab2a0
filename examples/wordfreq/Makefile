CFLAGS ?= -O2 -Wall -Wextra

wordfreq: main.o tally.o
	$(CC) $(LDFLAGS) -o $@ $^

main.o tally.o: tally.h

clean:
	rm -f wordfreq *.o

.PHONY: clean
