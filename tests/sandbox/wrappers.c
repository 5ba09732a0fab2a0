/* Calls each function that the tracing library replaces on awkward inputs, and prints the results.
 * It lays out its files in the working folder, which must be empty. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* What fortified programs call, and those linked with a glibc before 2.33. */
int __open_2(const char *, int), __openat64_2(int, const char *, int);
char *__realpath_chk(const char *, char *, size_t);
ssize_t __readlink_chk(const char *, char *, size_t, size_t);
int old_stat(int, const char *, struct stat *), old_lstat(int, const char *, struct stat *);
#ifdef __x86_64__
#define OLDEST "GLIBC_2.2.5"
enum { STAT_VERSION = 1 };
#else
#define OLDEST "GLIBC_2.17"
enum { STAT_VERSION = 0 };
#endif
__asm__(".symver old_stat, __xstat@" OLDEST "\n.symver old_lstat, __lxstat64@" OLDEST);

static char out[PATH_MAX];
static struct stat status;
static struct statx extended;

#define SHOW(call)                                                                       \
    do {                                                                                 \
        strcpy(out, "untouched"), status.st_mode = extended.stx_mode = 0, errno = EDOM;  \
        long result = (call);                                                            \
        printf("  %s = %ld, errno %d, %o %.300s\n", #call, result, errno,                \
               status.st_mode | extended.stx_mode, out);                                 \
        memset(out, 0, sizeof out);                                                      \
    } while (0)

static int opened(int file) {
    if (file < 0) return file;
    fstat(file, &status);
    sprintf(out, "%x %x", fcntl(file, F_GETFL), fcntl(file, F_GETFD));
    close(file);
    return file;
}

static int streamed(FILE *stream) {
    if (!stream) return -1;
    int before = errno;
    sprintf(out, "%x %ld", fcntl(fileno(stream), F_GETFD), ftell(stream));
    int first = fgetc(stream);
    fclose(stream);
    errno = before;
    return first;
}

static long resolved(char *path) {
    if (!path) return -1;
    long bytes = strlen(path);
    if (path != out) snprintf(out, sizeof out, "%s", path), free(path);
    return bytes;
}

static void try(const char *path, int is_valid) {
    printf("%.60s\n", is_valid ? path : "a bad pointer");
    int folder = open("d", O_PATH);
    SHOW(opened(open(path, O_RDONLY)));
    SHOW(opened(open64(path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC)));
    SHOW(opened(open(path, O_PATH | O_NOFOLLOW)));
    SHOW(opened(open(path, O_WRONLY | O_APPEND)));
    SHOW(opened(__open_2(path, O_DIRECTORY)));
    SHOW(opened(openat(folder, path, O_RDONLY)));
    SHOW(opened(__openat64_2(-5, path, O_RDONLY)));
    SHOW(streamed(fopen(path, "r")));
    SHOW(streamed(fopen64(path, "rbe")));
    SHOW(streamed(fopen(path, "r+")));
    SHOW(streamed(fopen(path, "?")));
    SHOW(stat(path, &status));
    SHOW(lstat(path, &status));
    SHOW(stat(path, (void *)8));
    SHOW(old_stat(STAT_VERSION, path, &status));
    SHOW(old_lstat(STAT_VERSION, path, &status));
    SHOW(old_stat(9, path, &status));
    SHOW(fstatat(folder, path, &status, AT_EMPTY_PATH));
    SHOW(fstatat(AT_FDCWD, path, &status, 1));
    SHOW(statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, STATX_MODE | STATX_TYPE, &extended));
    SHOW(access(path, R_OK));
    SHOW(access(path, 64));
    SHOW(eaccess(path, X_OK));
    SHOW(faccessat(AT_FDCWD, path, W_OK, AT_EACCESS | AT_SYMLINK_NOFOLLOW));
    SHOW(readlink(path, out, 3));
    SHOW(readlink(path, out, 0));
    SHOW(readlinkat(folder, path, out, 99));
    SHOW(__readlink_chk(path, out, 99, sizeof out));
    if (is_valid || !path) {
        SHOW(resolved(realpath(path, out)));
        SHOW(resolved(realpath(path, NULL)));
        SHOW(resolved(canonicalize_file_name(path)));
        SHOW(resolved(__realpath_chk(path, out, sizeof out)));
    }
    if (is_valid && strlen(path) < sizeof out) SHOW(resolved(realpath(strcpy(out, path), out)));
    close(folder);
}

static char *repeat(const char *piece, int times, const char *end) {
    char *text = calloc(1, strlen(piece) * times + strlen(end) + 1);
    while (times--) strcat(text, piece);
    return strcat(text, end);
}

int main(void) {
    char name[99], target[99], *long_name = repeat("n", 200, "");
    mkdir("d", 0755), mkdir("d/e", 0755), mkdir("gone", 0755);
    SHOW(opened(open("f", O_WRONLY | O_CREAT, 0640)));
    FILE *file = fopen("d/f", "w");
    fputs("text", file), fclose(file);
    const char *links[][2] = {
        {"d/e", "down"}, {"f", "tofile"}, {"f/", "slashed"}, {"none", "dangling"}, {"loop", "loop"},
        {"/usr/bin", "absolute"}, {"/", "root"}, {"../..", "d/e/up"}, {"/dev/null", "null"},
        {repeat("./", 1500, "d"), "wide"}, {"f", "chain0"},
    };
    for (size_t n = 0; n < sizeof links / sizeof *links; n++) symlink(links[n][0], links[n][1]);
    for (int n = 1; n <= 41; n++) {
        sprintf(name, "chain%d", n), sprintf(target, "chain%d", n - 1);
        symlink(target, name);
    }
    const char *paths[] = {
        "", ".", "..", "/", "//", "/..", "/../usr/./bin//", "f", "f/", "f/.", "f/..", "f/x", "d",
        "d/", "d/.", "d//e/..//f", "d/...", "d/..f", "none", "none/", "none/..", "none/x/y",
        "down/../f", "down/up/down/", "tofile", "tofile/", "slashed", "dangling", "dangling/",
        "loop", "loop/x", "absolute/..", "root", "root/..", "root/usr", "null", "chain39", "chain40",
        "/dev/null", "/usr/../dev/null/", "/proc/self/cwd/f", "\xff\n", "wide/../wide/f",
        repeat("x", 256, ""), repeat("./", 2040, "f"), repeat("./", 3000, "f"),
    };
    for (size_t n = 0; n < sizeof paths / sizeof *paths; n++) try(paths[n], 1);
    SHOW(fstat(-1, &status));
    SHOW(fstat(AT_FDCWD, &status));

    int top = open(".", O_PATH);
    for (int n = 0; n < 4; n++) mkdir(long_name, 0755), chdir(long_name);
    try(".", 1), try("../none", 1);
    fchdir(top), chdir("gone"), rmdir("../gone");
    try(".", 1), try("x", 1);
    chdir("/");
    try("usr", 1), try("dev/null", 1);
#ifndef VALID_POINTERS_ONLY
    try(NULL, 0), try((char *)8, 0), try((char *)-1, 0);
#endif
    return 0;
}
