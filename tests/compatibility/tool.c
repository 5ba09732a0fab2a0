/* The only program that the stored builds run, under three names. It is static and has no libc,
 * so those builds rest on nothing that differs between machines. For x86-64 Linux.
 *
 *   ./copy FROM TO                                 the build's tool
 *   /bin/sh -c SCRIPT sh FOLDER PATH COMMAND...    stand-ins for the two programs by which
 *   /usr/bin/env COMMAND...                        cachesvc starts a command in its container
 */

enum { READ = 0, WRITE = 1, OPEN = 2, EXECVE = 59, EXIT = 60, CHDIR = 80 };
enum { CREATE_FOR_WRITING = 01101 };

static long call(long number, long a, long b, long c) {
    long result;
    __asm__ volatile("syscall" : "=a"(result) : "a"(number), "D"(a), "S"(b), "d"(c)
                     : "rcx", "r11", "memory");
    return result;
}

#define SAY(text) call(WRITE, 1, (long)text, sizeof text - 1)

static void copy(char **argv) {
    char buffer[512];
    long size, from = call(OPEN, (long)argv[1], 0, 0);
    /* Gives the Entry an Observation of the host, and one that holds on every host. */
    call(OPEN, (long)"/usr/cachesvc-absent", 0, 0);
    if (from < 0) {
        SAY("notes.txt:1:1: error: there is nothing to copy\n");
        call(EXIT, 3, 0, 0);
    }
    long to = call(OPEN, (long)argv[2], CREATE_FOR_WRITING, 0755);
    while ((size = call(READ, from, (long)buffer, sizeof buffer)) > 0)
        call(WRITE, to, (long)buffer, size);
    SAY("notes.txt:1:1: warning: copied as it is\n");
    call(EXIT, 0, 0, 0);
}

static void execute(char **argv) {
    call(EXECVE, (long)argv[0], (long)argv, 0);
    call(EXIT, 127, 0, 0);
}

__attribute__((used)) static void start(char **argv) {
    if (argv[0][0] == '.')
        copy(argv);
    if (argv[1][0] != '-')
        execute(argv + 1);
    call(WRITE, 2, (long)"", 1); /* as the script does, to say that the container has started */
    call(CHDIR, (long)argv[4], 0, 0);
    argv[5] = "/usr/bin/env";
    execute(argv + 5);
}

__asm__(".globl _start\n_start: lea 8(%rsp), %rdi\ncall start");
