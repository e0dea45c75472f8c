/* unread COMMAND...: the least that a seccomp-notify supervisor can cost. The kernel hands it each
 * call that starts a program, changes a file or connects, and it lets the call go on unread. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* Newer than many systems' headers. */
#define WAIT_KILLABLE_RECV (1 << 5)
#define SET_FLAGS SECCOMP_IOW(4, __u64)
#define SYNC_WAKE_UP 1

#define RETURN(action) BPF_STMT(BPF_RET, SECCOMP_RET_##action)
#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define TRAP(name) BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_##name, 0, 1), RETURN(USER_NOTIF)
#define TRAP_WRITING(name, flags) \
    BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_##name, 0, 4), LOAD(args[flags]), \
    BPF_JUMP(BPF_JMP | BPF_JSET, O_WRONLY | O_RDWR | O_CREAT | O_TRUNC, 0, 1), RETURN(USER_NOTIF), RETURN(ALLOW)

static struct sock_filter filter[] = {
    LOAD(nr),
    TRAP_WRITING(openat, 2), TRAP(openat2), TRAP(execve), TRAP(execveat), TRAP(connect), TRAP(bind),
    TRAP(unlinkat), TRAP(renameat), TRAP(renameat2), TRAP(linkat), TRAP(symlinkat), TRAP(mkdirat),
    TRAP(mknodat), TRAP(truncate), TRAP(ftruncate), TRAP(fchmod), TRAP(fchmodat), TRAP(fchown),
    TRAP(fchownat), TRAP(setxattr), TRAP(lsetxattr), TRAP(fsetxattr),
#ifdef __x86_64__
    TRAP_WRITING(open, 1), TRAP(creat), TRAP(unlink), TRAP(rmdir), TRAP(rename), TRAP(link),
    TRAP(symlink), TRAP(mkdir), TRAP(mknod), TRAP(chmod), TRAP(chown), TRAP(lchown),
#endif
    RETURN(ALLOW),
};

static int listener;

static void *answer_calls(void *unused) {
    ioctl(listener, SET_FLAGS, SYNC_WAKE_UP);
    for (;;) {
        struct seccomp_notif call = {0};
        if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call)) continue;
        struct seccomp_notif_resp answer = {.id = call.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
        ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &answer);
    }
    return unused;
}

static int install(unsigned flags) {
    struct sock_fprog program = {sizeof filter / sizeof *filter, filter};
    flags |= SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program);
}

int main(int count, char **words) {
    int ready[2], status;
    if (count < 2 || pipe2(ready, O_CLOEXEC)) return 2;
    /* Until its exec the child shares the table of descriptors, and so the listener. */
    pid_t child = syscall(SYS_clone, CLONE_FILES | SIGCHLD, 0, 0, 0, 0);
    if (child == 0) {
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
        if ((listener = install(WAIT_KILLABLE_RECV)) < 0) listener = install(0);
        if (listener < 0) perror("unread: seccomp");
        if (write(ready[1], &listener, sizeof listener) > 0 && listener >= 0) execv(words[1], words + 1);
        _exit(127);
    }
    pthread_t thread;
    if (child < 0 || read(ready[0], &listener, sizeof listener) < 0 || listener < 0) return 2;
    pthread_create(&thread, NULL, answer_calls, NULL);
    waitpid(child, &status, 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
