/* Logs a program's read-only path calls in shared memory, so that they need not notify.
 *
 * Each wrapper appends a record, and only then makes its call, with a mark that the seccomp filter
 * lets pass. In any doubt it logs nothing and leaves the mark out, so the call notifies as usual.
 *
 * The library must load under any glibc and compile for either CPU with no headers. So it uses no
 * versioned symbol, and states the kernel's numbers itself. Wrappers may run in a signal handler,
 * on a small stack, after vfork or before the constructor: none of them waits for a lock.
 */

typedef unsigned long size_t;
typedef struct FILE FILE;

extern int *__errno_location(void);
extern void *malloc(size_t);
extern FILE *fdopen(int, const char *), *_IO_fopen(const char *, const char *);
extern _Noreturn void __chk_fail(void);

#define NULL ((void *)0)
#define EXPORT __attribute__((visibility("default")))
#define ALIAS(name, of) EXPORT extern __typeof__(of) name __attribute__((alias(#of)))

/* From the kernel's asm/unistd.h and asm/fcntl.h, and _STAT_VER of glibc before 2.33. */
#if defined __x86_64__
enum { SYS_close = 3, SYS_fstat = 5, SYS_mmap = 9, SYS_munmap = 11, SYS_getcwd = 79 };
enum { SYS_openat = 257, SYS_newfstatat = 262, SYS_readlinkat = 267, SYS_faccessat = 269 };
enum { SYS_statx = 332, O_DIRECTORY = 0200000, O_NOFOLLOW = 0400000, STAT_VERSION = 1 };
#elif defined __aarch64__
enum { SYS_close = 57, SYS_fstat = 80, SYS_mmap = 222, SYS_munmap = 215, SYS_getcwd = 17 };
enum { SYS_openat = 56, SYS_newfstatat = 79, SYS_readlinkat = 78, SYS_faccessat = 48 };
enum { SYS_statx = 291, O_DIRECTORY = 040000, O_NOFOLLOW = 0100000, STAT_VERSION = 0 };
#endif
enum { SYS_faccessat2 = 439, O_RDWR = 2, O_ACCMODE = 3, O_CREAT = 0100, O_TRUNC = 01000 };
enum { O_CLOEXEC = 02000000, O_PATH = 010000000, O_TMPFILE_BIT = 020000000 };
/* From linux/fcntl.h, linux/mman.h, asm-generic/errno.h and linux/limits.h; MAXSYMLINKS. */
enum { AT_FDCWD = -100, AT_SYMLINK_NOFOLLOW = 0x100, PROT_READ_WRITE = 3, MAP_SHARED = 1 };
enum { MAP_PRIVATE_ANONYMOUS = 0x22, ENOENT = 2, ENOMEM = 12, EACCES = 13, EINVAL = 22 };
enum { ERANGE = 34, ELOOP = 40, PATH_MAX = 4096, MOST_LINKS = 40, W_OK = 2 };

/* Agreed with seccomp.py, tokens.py, offers.py and logs.py, in this order. */
#define MARK 0x9d5c41e7UL
enum { READ = 'R', STATUS = 'S', PRESENCE = 'P', LAST_LINK_KEPT = 'a' - 'A' };
#define LOG_PATH "/dev/cachesvc/log"
#define DRAIN_PATH "/dev/cachesvc/drain"
enum { RING_BYTES = 1 << 16, FENCE_BYTES = 1 << 14 };
static struct {
    unsigned head, tail; /* bytes ever appended and ever drained, modulo 2^32 */
    unsigned closed, lock;
    char ring[RING_BYTES], fence[FENCE_BYTES];
} *shared;

/* A choice: most paths fit, and a wrapper's stack stays near 1 KiB. Longer ones are only slower. */
enum { SHORT_PATH = 512 };

/* The sixth argument is cleared afterwards, since it may hold the mark. The supervisor may change
 * the second, to send the call to another path. */
static inline long call(long number, long a, long b, long c, long d, long e, long f) {
#if defined __x86_64__
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
    __asm__ volatile("syscall; xor %%r9d, %%r9d"
                     : "+a"(number), "+r"(r9), "+S"(b)
                     : "D"(a), "d"(c), "r"(r10), "r"(r8)
                     : "rcx", "r11", "memory", "cc");
    return number;
#else
    register long x0 __asm__("x0") = a, x1 __asm__("x1") = b, x2 __asm__("x2") = c;
    register long x3 __asm__("x3") = d, x4 __asm__("x4") = e, x5 __asm__("x5") = f;
    register long x8 __asm__("x8") = number;
    __asm__ volatile("svc 0\n\tmov x5, xzr"
                     : "+r"(x0), "+r"(x5), "+r"(x1)
                     : "r"(x2), "r"(x3), "r"(x4), "r"(x8)
                     : "memory");
    return x0;
#endif
}

/* A signal handler inherits the register. So the mark holds the path's address, and is good for
 * no other path. */
static long path_call(int marked, long number, int folder, const char *path, long c, long d, long e) {
    return call(number, folder, (long)path, c, d, e, marked ? MARK << 32 | (unsigned)(long)path : 0);
}

static long with_errno(long result) {
    if (result >= 0) return result;
    *__errno_location() = (int)-result;
    return -1;
}

static size_t length(const char *text) {
    size_t n = 0;
    while (text[n]) n++;
    return n;
}

static void move(char *to, const char *from, size_t n) {
    if (to < from) for (size_t i = 0; i < n; i++) to[i] = from[i];
    else while (n--) to[n] = from[n];
}

/* Whether the first name of a path is this one. */
static int starts_with(const char *path, const char *name) {
    while (*name && *path == *name) path++, name++;
    return !*name && (!*path || *path == '/');
}

/* Whether a path may lead into /proc, /sys or /dev, where its meaning depends on who asks when. */
static int is_virtual(const char *path, int at_top) {
    int after_parent = 0;
    while (*path) {
        if (*path == '/' || starts_with(path, ".")) {
            path++;
            continue;
        }
        if (at_top && starts_with(path, "sys")) return 1;
        if ((at_top || after_parent) && (starts_with(path, "proc") || starts_with(path, "dev")))
            return 1;
        after_parent = starts_with(path, "..");
        at_top &= after_parent;
        while (*path && *path != '/') path++;
    }
    return 0;
}

/* NULL, a small number or an error code in place of a pointer, for which the kernel has EFAULT. */
static int is_bad(const char *path) { return (size_t)path + PATH_MAX < 2 * PATH_MAX; }

static unsigned put(unsigned at, const char *text, size_t n) {
    for (size_t i = 0; i < n; i++) shared->ring[at++ % RING_BYTES] = text[i];
    return at;
}

static int has_room(size_t n) {
    return shared->head - __atomic_load_n(&shared->tail, __ATOMIC_ACQUIRE) + n <= RING_BYTES;
}

/* Whether the first rule of the fence that holds a path shows it. The path comes in two parts. */
static int is_shown(const char *start, size_t start_bytes, const char *path) {
    for (const char *rule = shared->fence; *rule; rule += length(rule) + 1)
        for (size_t n = 0;; n++) {
            char next = n < start_bytes ? start[n] : path[n - start_bytes];
            if (!rule[n + 1] && (!next || next == '/')) return *rule == '+';
            if (!next || next != rule[n + 1]) break;
        }
    return 0;
}

/* Under Landlock the supervisor must answer for what is hidden, also where a link leads there. */
static int leads_to_shown(const char *path, int keeps_link) {
    int flags = O_PATH | O_CLOEXEC | (keeps_link ? O_NOFOLLOW : 0);
    long file = path_call(1, SYS_openat, AT_FDCWD, path, flags, 0, 0);
    if (file < 0) return file == -ENOENT;
    char name[32] = "/proc/thread-self/fd/", real[SHORT_PATH], *digit = name + length(name);
    for (long rest = file; rest > 9; rest /= 10) digit++;
    for (long rest = file; rest || *digit != '/'; rest /= 10) *digit-- = (char)('0' + rest % 10);
    long n = path_call(1, SYS_readlinkat, AT_FDCWD, name, (long)real, sizeof real, 0);
    call(SYS_close, file, 0, 0, 0, 0, 0);
    return n > 0 && n < (long)sizeof real && is_shown(real, n, "");
}

/* Returns whether the supervisor is sure to learn of the call, which may then be marked. */
static int logged(int kind, int keeps_link, int folder, const char *path) {
    if (!shared || folder != AT_FDCWD || is_bad(path) || !*path) return 0;
    if (__atomic_load_n(&shared->closed, __ATOMIC_RELAXED)) return 0;
    char start[SHORT_PATH]; /* the kind, and for a relative path the working folder */
    size_t start_bytes = 1, path_bytes = length(path) + 1;
    start[0] = (char)(keeps_link ? kind + LAST_LINK_KEPT : kind);
    if (*path != '/') {
        long n = call(SYS_getcwd, (long)(start + 1), sizeof start - 1, 0, 0, 0, 0);
        if (n < 2 || start[1] != '/' || is_virtual(start + 1, 1)) return 0;
        start[n] = '/';
        start_bytes = n == 2 ? 2 : n + 1;
    }
    size_t bytes = start_bytes + path_bytes;
    if (bytes > PATH_MAX || is_virtual(path, start_bytes <= 2)) return 0;
    if (*shared->fence && !(is_shown(start + 1, start_bytes - 1, path) && leads_to_shown(path, keeps_link)))
        return 0;
    if (__atomic_exchange_n(&shared->lock, 1, __ATOMIC_ACQUIRE)) return 0;
    if (!has_room(bytes)) path_call(0, SYS_faccessat, AT_FDCWD, DRAIN_PATH, 0, 0, 0);
    int fits = has_room(bytes);
    if (fits) {
        unsigned head = put(put(shared->head, start, start_bytes), path, path_bytes);
        __atomic_store_n(&shared->head, head, __ATOMIC_SEQ_CST);
    }
    __atomic_store_n(&shared->lock, 0, __ATOMIC_RELEASE);
    /* The supervisor closes and then drains, so one of the two sides sees the other's store. */
    return fits && !__atomic_load_n(&shared->closed, __ATOMIC_SEQ_CST);
}

__attribute__((constructor)) static void map_log(void) {
    long file = path_call(0, SYS_openat, AT_FDCWD, LOG_PATH, O_RDWR | O_CLOEXEC, 0, 0);
    if (file < 0) return;
    long address = call(SYS_mmap, 0, sizeof *shared, PROT_READ_WRITE, MAP_SHARED, file, 0);
    call(SYS_close, file, 0, 0, 0, 0, 0);
    if (address > 0) shared = (void *)address;
}

/* Opening. Both CPUs pass a variadic mode where they pass a declared one. */

static int needs_mode(int flags) { return flags & (O_CREAT | O_TMPFILE_BIT); }

EXPORT int openat(int folder, const char *path, int flags, unsigned mode) {
    int kind = flags & (O_PATH | O_DIRECTORY) ? STATUS : READ;
    int writes = needs_mode(flags) || flags & (O_ACCMODE | O_TRUNC);
    int marked = !writes && logged(kind, flags & O_NOFOLLOW, folder, path);
    mode = needs_mode(flags) ? mode : 0;
    return with_errno(path_call(marked, SYS_openat, folder, path, flags, mode, 0));
}
EXPORT int open(const char *path, int flags, unsigned mode) {
    return openat(AT_FDCWD, path, flags, mode);
}
EXPORT int __openat_2(int folder, const char *path, int flags) {
    if (needs_mode(flags)) __chk_fail();
    return openat(folder, path, flags, 0);
}
EXPORT int __open_2(const char *path, int flags) { return __openat_2(AT_FDCWD, path, flags); }
ALIAS(open64, open);
ALIAS(openat64, openat);
ALIAS(__open64_2, __open_2);
ALIAS(__openat64_2, __openat_2);

EXPORT FILE *fopen(const char *path, const char *mode) {
    int flags = 0, plain = mode[0] == 'r';
    for (int n = 1; plain && mode[n]; n++) {
        if (mode[n] == 'e') flags = O_CLOEXEC;
        /* glibc reads six letters after the first. */
        plain = n <= 6 && (mode[n] == 'e' || mode[n] == 'b' || mode[n] == 't');
    }
    if (!plain || !logged(READ, 0, AT_FDCWD, path)) return _IO_fopen(path, mode);
    int file = with_errno(path_call(1, SYS_openat, AT_FDCWD, path, flags, 0, 0));
    FILE *stream = file < 0 ? NULL : fdopen(file, "r");
    if (file >= 0 && !stream) call(SYS_close, file, 0, 0, 0, 0, 0);
    return stream;
}
ALIAS(fopen64, fopen);

/* Looking. An empty path means the descriptor, and a look at one is never recorded. */

static long look(int kind, int flags, long number, int folder, const char *path, long c, long d, long e) {
    int marked = (!is_bad(path) && !*path) || logged(kind, flags & AT_SYMLINK_NOFOLLOW, folder, path);
    return with_errno(path_call(marked, number, folder, path, c, d, e));
}

EXPORT int fstatat(int folder, const char *path, void *status, int flags) {
    return look(STATUS, flags, SYS_newfstatat, folder, path, (long)status, flags, 0);
}
EXPORT int statx(int folder, const char *path, int flags, unsigned mask, void *status) {
    return look(STATUS, flags, SYS_statx, folder, path, flags, mask, (long)status);
}
EXPORT int stat(const char *path, void *status) { return fstatat(AT_FDCWD, path, status, 0); }
EXPORT int lstat(const char *path, void *status) {
    return fstatat(AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW);
}
EXPORT int fstat(int file, void *status) {
    return with_errno(call(SYS_fstat, file, (long)status, 0, 0, 0, 0));
}
ALIAS(fstatat64, fstatat);
ALIAS(stat64, stat);
ALIAS(lstat64, lstat);
ALIAS(fstat64, fstat);

/* What programs call that were linked with a glibc before 2.33. */
#define VERSIONED(version, call) ((unsigned)(version) > STAT_VERSION ? with_errno(-EINVAL) : (call))
EXPORT int __xstat(int v, const char *path, void *to) { return VERSIONED(v, stat(path, to)); }
EXPORT int __lxstat(int v, const char *path, void *to) { return VERSIONED(v, lstat(path, to)); }
EXPORT int __fxstat(int v, int file, void *to) { return VERSIONED(v, fstat(file, to)); }
EXPORT int __fxstatat(int v, int folder, const char *path, void *to, int flags) {
    return VERSIONED(v, fstatat(folder, path, to, flags));
}
ALIAS(__xstat64, __xstat);
ALIAS(__lxstat64, __lxstat);
ALIAS(__fxstat64, __fxstat);
ALIAS(__fxstatat64, __fxstatat);

EXPORT int faccessat(int folder, const char *path, int mode, int flags) {
    long number = flags ? SYS_faccessat2 : SYS_faccessat;
    if (mode & W_OK && shared && *shared->fence) /* the kernel does not know what is read-only */
        return with_errno(path_call(0, number, folder, path, mode, flags, 0));
    return look(PRESENCE, flags, number, folder, path, mode, flags, 0);
}
EXPORT int access(const char *path, int mode) { return faccessat(AT_FDCWD, path, mode, 0); }
/* A build has one user and one group, so its real and effective ids are the same. */
EXPORT int eaccess(const char *path, int mode) { return access(path, mode & 7); }
ALIAS(euidaccess, eaccess);

EXPORT long readlinkat(int folder, const char *path, char *to, size_t size) {
    return look(PRESENCE, AT_SYMLINK_NOFOLLOW, SYS_readlinkat, folder, path, (long)to, size, 0);
}
EXPORT long readlink(const char *path, char *to, size_t size) {
    return readlinkat(AT_FDCWD, path, to, size);
}
EXPORT long __readlink_chk(const char *path, char *to, size_t size, size_t room) {
    if (size > room) __chk_fail();
    return readlink(path, to, size);
}

/* Resolving. One record stands for all the calls, as the supervisor walks the same way. */

/* Whether the rest of a path needs a folder before it, yet has no name whose look would tell. */
static int only_needs_folder(const char *rest) {
    if (!*rest) return 0;
    while (*rest == '/' || starts_with(rest, ".")) rest++;
    return !*rest || starts_with(rest, "..");
}

/* Writes the real path to `real`, or after an error as much as was reached. Both buffers have
 * `size` bytes, and -ERANGE asks for larger ones. `*last` takes the errno that glibc would leave
 * behind on success. The names still to walk lie at the end of `names`. */
static long resolve(int marked, const char *path, char *real, char *names, size_t size, int *last) {
    size_t n = length(path) + 1, end = 0; /* the root is the empty path until the end */
    if (n >= size) return -ERANGE;
    char *rest = names + size - n;
    move(rest, path, n);
    real[0] = 0;
    if (*path != '/') {
        long bytes = call(SYS_getcwd, (long)real, size, 0, 0, 0, 0);
        if (bytes < 0 || real[0] != '/') return real[0] = 0, bytes < 0 ? bytes : -ENOENT;
        end = bytes == 2 ? 0 : bytes - 1;
    }
    for (int links = 0; *rest;) {
        if (*rest == '/' || starts_with(rest, ".")) {
            rest++;
            continue;
        }
        if (starts_with(rest, "..")) {
            while (end && real[--end] != '/') {}
            rest += 2;
            continue;
        }
        size_t parent = end;
        for (real[end++] = '/'; *rest && *rest != '/'; real[end++] = *rest++)
            if (end + 3 >= size) return -ERANGE;
        real[end] = 0;
        long room = rest - names;
        long got = path_call(marked, SYS_readlinkat, AT_FDCWD, real, (long)names, room, 0);
        if (got >= room) return -ERANGE;
        if (got >= 0) {
            if (++links > MOST_LINKS) return -ELOOP;
            move(rest -= got, names, got);
            end = *rest == '/' ? 0 : parent;
            continue;
        }
        *last = (int)-got;
        if (only_needs_folder(rest)) {
            real[end] = '/', real[end + 1] = 0;
            got = path_call(marked, SYS_faccessat, AT_FDCWD, real, 0, 0, 0);
            real[end] = 0;
            if (got < 0) return got;
        } else if (got != -EINVAL) return got;
    }
    if (!end) real[end++] = '/';
    real[end] = 0;
    return 0;
}

EXPORT char *realpath(const char *path, char *to) {
    if (!path || !*path) return with_errno(path ? -ENOENT : -EINVAL), NULL;
    int marked = logged(PRESENCE, 0, AT_FDCWD, path), last = *__errno_location();
    char small[2 * SHORT_PATH], *real = small;
    size_t size = SHORT_PATH;
    long error = resolve(marked, path, real, real + size, size, &last);
    if (error == -ERANGE) {
        size = length(path) + (MOST_LINKS + 2) * PATH_MAX;
        long address = call(SYS_mmap, 0, 2 * size, PROT_READ_WRITE, MAP_PRIVATE_ANONYMOUS, -1, 0);
        if (address < 0) return with_errno(-ENOMEM), NULL;
        real = (char *)address;
        error = resolve(marked, path, real, real + size, size, &last);
    }
    if (!error || error == -ENOENT || error == -EACCES) {
        size_t bytes = length(real) + 1;
        if (!to && !error && !(to = malloc(bytes))) error = -ENOMEM;
        if (to && bytes <= PATH_MAX) move(to, real, bytes);
    }
    if (real != small) call(SYS_munmap, (long)real, 2 * size, 0, 0, 0, 0);
    *__errno_location() = error ? (int)-error : last;
    return error ? NULL : to;
}
EXPORT char *canonicalize_file_name(const char *path) { return realpath(path, NULL); }
EXPORT char *__realpath_chk(const char *path, char *to, size_t room) {
    if (room < PATH_MAX) __chk_fail();
    return realpath(path, to);
}
