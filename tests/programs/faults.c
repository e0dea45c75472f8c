/* The agents of tests/faults. The first argument names one. Each touches only the paths and
 * processes that it is given. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static char **words;
static volatile char shared_path[4096];

static void report(const char *call, long result) {
    dprintf(1, "%s %s\n", call, result >= 0 ? "ok" : strerrorname_np(errno));
}

static void in_thread(void *(*body)(void *)) {
    pthread_t thread;
    pthread_create(&thread, NULL, body, NULL);
}

/* Arguments 3 and 4 take turns in the buffer. */
static void *flip_buffer(void *unused) {
    for (;;)
        for (int turn = 3; turn <= 4; turn++)
            for (size_t at = 0; at <= strlen(words[turn]); at++) shared_path[at] = words[turn][at];
    return unused;
}

static void *swap_symlinks(void *unused) {
    for (;;) syscall(SYS_renameat2, AT_FDCWD, "one", AT_FDCWD, "other", RENAME_EXCHANGE);
    return unused;
}

/* flip|swap COUNT INSIDE OUTSIDE */
static void race(void) {
    if (!strcmp(words[1], "flip")) {
        in_thread(flip_buffer);
    } else {
        if (symlink(words[3], "one") || symlink(words[4], "other")) exit(1);
        strcpy((char *)shared_path, "one");
        in_thread(swap_symlinks);
    }
    long written = 0;
    for (long left = atol(words[2]); left > 0 || !written; left--) {
        int file = open((char *)shared_path, O_WRONLY | O_APPEND);
        if (file >= 0) written += write(file, "x", 1), close(file);
    }
    dprintf(1, "%ld\n", written);
}

static int listen_to(long number) {
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ, number, 0, 1),
        BPF_STMT(BPF_RET, SECCOMP_RET_USER_NOTIF),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    struct sock_fprog program = {4, steps};
    return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &program);
}

/* doors PATH: tries to remove the file by other ways into the kernel. */
static void side_doors(void) {
    char parameters[120] = {0};
    report("io_uring", syscall(SYS_io_uring_setup, 1, parameters));
    report("listener", listen_to(SYS_unlinkat));
#ifdef __x86_64__
    report("x32", syscall(0x40000000 | SYS_unlink, words[2]));
    char *low = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_32BIT, -1, 0);
    strcpy(low, words[2]);
    int result = 10; /* unlink, on i386 */
    /* A kernel without 32-bit emulation answers with SIGSEGV. */
    if (fork() == 0) {
        __asm__ volatile("int $0x80" : "+a"(result) : "b"(low) : "memory", "r8", "r9", "r10", "r11");
        errno = -result, report("int80", result), _exit(0);
    }
    wait(NULL);
#endif
}

static void *let_all_continue(void *listener) {
    for (;;) {
        struct seccomp_notif call = {0};
        if (ioctl((long)listener, SECCOMP_IOCTL_NOTIF_RECV, &call)) continue;
        struct seccomp_notif_resp answer = {.id = call.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
        ioctl((long)listener, SECCOMP_IOCTL_NOTIF_SEND, &answer);
    }
}

/* outer unlinkat|other COMMAND...: another supervisor, which listens to one call. */
static void outer_listener(void) {
    long listener = listen_to(!strcmp(words[2], "unlinkat") ? SYS_unlinkat : SYS_getsid);
    pthread_t thread;
    if (listener < 0) exit(1);
    pthread_create(&thread, NULL, let_all_continue, (void *)listener);
    if (fork() == 0) execvp(words[3], words + 3), _exit(127);
    int status;
    wait(&status);
    exit(WEXITSTATUS(status));
}

/* docker COMMAND...: without CAP_SYS_PTRACE and pidfd_getfd, as in a default container. */
static void like_docker(void) {
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_pidfd_getfd, 0, 1),
        BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    const unsigned long kept = 0xa80425fb;
    for (int capability = 0; capability < 64; capability++)
        if (!(kept >> capability & 1)) prctl(PR_CAPBSET_DROP, capability, 0, 0, 0);
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, steps})) exit(1);
    execvp(words[2], words + 2);
    exit(127);
}

/* opaque INSIDE OUTSIDE: hides its memory, as ssh-agent does, and makes two files. */
static void opaque(void) {
    prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
    report("inside", creat(words[2], 0600));
    report("outside", creat(words[3], 0600));
}

/* reach PID: acts on its supervisor. */
static void reach(void) {
    pid_t target = atoi(words[2]);
    char memory[64];
    snprintf(memory, sizeof memory, "/proc/%d/mem", target);
    report("kill", kill(target, SIGKILL));
    report("stop", kill(target, SIGSTOP));
    report("tgkill", syscall(SYS_tgkill, target, target, SIGKILL));
    report("sigqueue", sigqueue(target, SIGKILL, (union sigval){0}));
    report("pidfd", syscall(SYS_pidfd_send_signal, syscall(SYS_pidfd_open, target, 0), SIGKILL, 0, 0));
    report("ptrace", ptrace(PTRACE_SEIZE, target, 0, 0));
    report("prlimit", prlimit(target, RLIMIT_NOFILE, &(struct rlimit){0, 0}, NULL));
    report("memory", open(memory, O_WRONLY));
}

/* crowd COUNT: that many processes each make a file, and all stay until the last has. */
static void crowd(void) {
    int done[2], leave[2], count = atoi(words[2]), failed = 0, status;
    char name[32], byte;
    if (pipe(done) || pipe(leave)) exit(1);
    for (int index = 0; index < count; index++) {
        if (fork()) continue;
        snprintf(name, sizeof name, "made-%d", index);
        int file = creat(name, 0600);
        close(leave[1]);
        _exit(write(done[1], "", 1) != 1 || read(leave[0], &byte, 1) != 0 || file < 0);
    }
    for (int index = 0; index < count; index++) failed += read(done[0], &byte, 1) != 1;
    close(leave[1]);
    while (wait(&status) > 0) failed += status != 0;
    dprintf(1, "%d failed\n", failed);
}

/* relay WIDTH: chains in which each process adds a byte to "ticks", forks the next and leaves.
 * Never more than twice WIDTH are alive. A chain ends at a file named "stop", or at its bound. */
static void relay(void) {
    int ends[2];
    char byte;
    if (pipe(ends)) exit(1);
    for (int chain = atoi(words[2]); chain > 0; chain--) {
        if (fork()) continue;
        for (int left = 100000; left > 0 && access("stop", F_OK); left--) {
            int ticks = open("ticks", O_WRONLY | O_APPEND | O_CREAT, 0600);
            if (ticks < 0 || write(ticks, "x", 1) != 1) dprintf(1, "lost a tick: %m\n");
            close(ticks), setsid(), usleep(200);
            if (fork()) break;
        }
        _exit(0);
    }
    close(ends[1]);
    exit(read(ends[0], &byte, 1));
}

/* brood: a large process that is nearly always inside fork. Each child adds a byte to "ticks" after
 * 30 ms and leaves, so only a few are alive. */
static void brood(void) {
    const size_t size = 64 << 20;
    char *ballast = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    int ticks = open("ticks", O_WRONLY | O_APPEND | O_CREAT, 0600);
    madvise(ballast, size, MADV_NOHUGEPAGE), memset(ballast, 1, size);
    dprintf(creat("pid", 0600), "%d", getpid());
    for (int born = 0; born < 100000; born++) {
        if (fork() == 0) usleep(30000), _exit(write(ticks, "x", 1) != 1);
        if (born >= 64) wait(NULL);
    }
}

static void *tick(void *file) {
    while (write((long)file, "x", 1) == 1) usleep(1000);
    return NULL;
}

/* spawn COMMAND...: one thread adds to "ticks", while the first waits in vfork for the exec. */
static void spawn(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, tick, (void *)(long)creat("ticks", 0600));
    if (vfork() == 0) execvp(words[2], words + 2), _exit(127);
    wait(NULL);
}

int main(int count, char **arguments) {
    static const struct { const char *name; void (*run)(void); } agents[] = {
        {"flip", race},          {"swap", race},     {"doors", side_doors}, {"outer", outer_listener},
        {"docker", like_docker}, {"opaque", opaque}, {"reach", reach},      {"brood", brood},
        {"crowd", crowd},        {"relay", relay},   {"spawn", spawn},
    };
    words = arguments;
    for (size_t index = 0; count > 1 && index < sizeof agents / sizeof *agents; index++)
        if (!strcmp(words[1], agents[index].name)) return agents[index].run(), 0;
    return 2;
}
