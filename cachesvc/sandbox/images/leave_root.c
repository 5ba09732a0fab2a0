/* leave-root ID PROGRAM [ARGUMENT]...: runs a program as that user and group, with no rights left.
 *
 * It stands in for setpriv in a container that shows an image. No code of an image may run as root,
 * and even the host's setpriv would load some there, through /etc/ld.so.preload or
 * /etc/nsswitch.conf. So this is static, opens no file, and states the kernel's numbers itself.
 */

/* From the kernel's asm/unistd.h. The kernel starts a program with its stack at argc. */
#if defined __x86_64__
enum { SYS_write = 1, SYS_execve = 59, SYS_exit = 60, SYS_setgroups = 116, SYS_setresuid = 117 };
enum { SYS_setresgid = 119, SYS_capset = 126, SYS_prctl = 157 };
__asm__(".text; .globl _start; _start: mov %rsp, %rdi; call start");
#elif defined __aarch64__
enum { SYS_write = 64, SYS_execve = 221, SYS_exit = 93, SYS_setgroups = 159, SYS_setresuid = 147 };
enum { SYS_setresgid = 149, SYS_capset = 91, SYS_prctl = 167 };
__asm__(".text; .globl _start; _start: mov x0, sp; bl start");
#endif
/* From linux/prctl.h, linux/capability.h and asm-generic/errno-base.h. */
enum { PR_CAPBSET_DROP = 24, PR_SET_NO_NEW_PRIVS = 38, CAPABILITY_VERSION_3 = 0x20080522 };
enum { EINVAL = 22 };

static long call(long number, long a, long b, long c) {
#if defined __x86_64__
    register long r10 __asm__("r10") = 0, r8 __asm__("r8") = 0;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8)
                     : "rcx", "r11", "memory");
    return number;
#else
    register long x0 __asm__("x0") = a, x1 __asm__("x1") = b, x2 __asm__("x2") = c;
    register long x3 __asm__("x3") = 0, x4 __asm__("x4") = 0, x8 __asm__("x8") = number;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x8) : "memory");
    return x0;
#endif
}

#define FAIL(text) (call(SYS_write, 2, (long)(text), sizeof(text) - 1), call(SYS_exit, 126, 0, 0))

static int leaves_root(long id) {
    static unsigned header[2] = {CAPABILITY_VERSION_3, 0}, no_capabilities[6];
    long capability = 0, error;
    while (!(error = call(SYS_prctl, PR_CAPBSET_DROP, capability, 0))) capability++;
    /* EINVAL follows the last capability. The ambient ones go with the inheritable ones. */
    return error == -EINVAL && capability && !call(SYS_setgroups, 0, 0, 0) &&
           !call(SYS_setresgid, id, id, id) && !call(SYS_setresuid, id, id, id) &&
           !call(SYS_capset, (long)header, (long)no_capabilities, 0) &&
           !call(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1, 0);
}

__attribute__((used)) void start(long *stack) {
    long count = stack[0], id = 0;
    char **words = (char **)(stack + 1);
    if (count > 2)
        for (const char *digit = words[1]; *digit; digit++) id = 10 * id + (*digit - '0');
    if (id <= 0 || !leaves_root(id)) {
        FAIL("setpriv's stand-in cannot become the build's user\n");
    } else {
        call(SYS_execve, (long)words[2], (long)(words + 2), (long)(words + count + 1));
        FAIL("the image's /bin/sh does not run\n");
    }
}
