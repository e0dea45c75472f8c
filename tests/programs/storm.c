/* Guarded calls under signals whose handler lacks SA_RESTART. The first argument names the scene.
 * It touches only the current folder, its own sockets and its own processes. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { THREADS = 4 };

static long wanted;
/* Children count here too. */
static struct { atomic_long calls, failures, signals; } *all;

static long must(long result, const char *what) {
    if (result < 0) perror(what), exit(1);
    return result;
}

static void count(int number) { all->signals += number > 0; }

static void handle(int number, int flags) {
    must(sigaction(number, &(struct sigaction){.sa_handler = count, .sa_flags = flags}, NULL), "sigaction");
}

static void tick_every(long microseconds) {
    setitimer(ITIMER_REAL, &(struct itimerval){{0, microseconds}, {0, microseconds}}, NULL);
}

/* A call that is made twice, or made though it said EINTR, shows as another error. */
#define CALL(call) ({ \
    long result; \
    while ((result = (call)) < 0 && errno == EINTR) all->failures++; \
    all->calls++; must(result, #call); \
})

static void seven_calls(void) {
    char folder[32], draft[48], file[48];
    snprintf(folder, sizeof folder, "%d", gettid());
    snprintf(draft, sizeof draft, "%s/draft", folder), snprintf(file, sizeof file, "%s/file", folder);
    CALL(mkdir(folder, 0700));
    close(CALL(open(draft, O_WRONLY | O_CREAT | O_EXCL, 0600)));
    close(CALL(open(draft, O_WRONLY | O_APPEND)));
    CALL(chmod(draft, 0400));
    CALL(rename(draft, file));
    CALL(unlink(file));
    CALL(rmdir(folder));
}

static int goes_on(void) { return all->calls < wanted || all->signals < 20; }

static void *work(void *unused) {
    while (goes_on()) seven_calls();
    return unused;
}

static void timer(void) { handle(SIGALRM, 0), tick_every(1000), work(NULL); }

static void realtime_timer(void) {
    timer_t id;
    handle(SIGRTMIN + 3, 0);
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGRTMIN + 3};
    must(timer_create(CLOCK_MONOTONIC, &event, &id), "timer_create");
    timer_settime(id, 0, &(struct itimerspec){{0, 1000000}, {0, 1000000}}, NULL);
    work(NULL);
}

/* Half of the threads are older than the handler. */
static void threads(void) {
    pthread_t workers[THREADS];
    for (int index = 0; index < THREADS; index++) {
        if (index == THREADS / 2) handle(SIGUSR1, 0);
        pthread_create(&workers[index], NULL, work, NULL);
    }
    for (int turn = 0; goes_on(); turn++) pthread_kill(workers[turn % THREADS], SIGUSR1), usleep(500);
    for (int index = 0; index < THREADS; index++) pthread_join(workers[index], NULL);
}

/* Each child inherits the handler, and has signals coming from its first call to its exit. */
static void forks(void) {
    handle(SIGALRM, 0);
    while (goes_on()) {
        int status;
        if (fork() == 0) tick_every(200), seven_calls(), _exit(7);
        must(wait(&status), "wait");
        if (status != 7 << 8) printf("a child ended with status %#x\n", status), exit(1);
    }
}

static void *bear_children(void *unused) {
    sigset_t every;
    sigfillset(&every), pthread_sigmask(SIG_BLOCK, &every, NULL);
    while (goes_on()) {
        if (fork() == 0) _exit(0);
        wait(NULL), usleep(500);
    }
    return unused;
}

static void dying_children(void) {
    pthread_t parent;
    handle(SIGCHLD, 0), pthread_create(&parent, NULL, bear_children, NULL);
    work(NULL), pthread_join(parent, NULL);
}

static void check_value(int number, siginfo_t *info, void *unused) {
    if (info->si_code != SI_QUEUE || info->si_value.sival_int != all->signals++) _exit(3);
}

/* Each signal comes once, in order, with its value. */
static void queued(void) {
    pid_t target = getpid();
    sigaction(SIGRTMIN + 1, &(struct sigaction){.sa_sigaction = check_value, .sa_flags = SA_SIGINFO}, NULL);
    if (fork() == 0) {
        int sent = 0;
        for (; goes_on(); usleep(500)) sent += !sigqueue(target, SIGRTMIN + 1, (union sigval){sent});
        while (all->signals < sent && getppid() == target) usleep(1000);
        _exit(0);
    }
    work(NULL);
    while (wait(NULL) < 0 && errno == EINTR) {}
}

/* Calls that could sleep, though these never do. */
static void sleepless(void) {
    struct sockaddr_in own = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof own;
    int receiver = socket(AF_INET, SOCK_DGRAM, 0), sender = socket(AF_INET, SOCK_DGRAM, 0);
    must(bind(receiver, (void *)&own, size), "bind"), getsockname(receiver, (void *)&own, &size);
    must(mkfifo("fifo", 0600), "mkfifo"), must(open("fifo", O_RDONLY | O_NONBLOCK), "open");
    handle(SIGALRM, 0), tick_every(1000);
    while (goes_on()) {
        close(CALL(open("fifo", O_WRONLY)));
        CALL(connect(sender, (void *)&own, size));
        CALL(sendto(sender, "x", 1, 0, (void *)&own, size));
    }
    tick_every(0), unlink("fifo");
}

static void report(const char *call, long result) {
    printf("%s %s\n", call, result >= 0 ? "ok" : strerrorname_np(errno));
}

static void *idle(void *unused) {
    for (;;) pause();
    return unused;
}

/* Calls that do sleep. The signal must not go to the idle thread instead. */
static void asleep(void) {
    pthread_t other;
    struct sockaddr_un full = {AF_UNIX, "socket"};
    int server = socket(AF_UNIX, SOCK_STREAM, 0), client = socket(AF_UNIX, SOCK_STREAM, 0);
    must(bind(server, (void *)&full, sizeof full), "bind"), listen(server, 0);
    must(connect(socket(AF_UNIX, SOCK_STREAM, 0), (void *)&full, sizeof full), "connect");
    must(mkfifo("fifo", 0600), "mkfifo"), pthread_create(&other, NULL, idle, NULL);
    handle(SIGALRM, 0), tick_every(50000);
    report("write", open("fifo", O_WRONLY));
    report("read", open("fifo", O_RDONLY));
    report("connect", connect(client, (void *)&full, sizeof full));

    handle(SIGALRM, SA_RESTART);
    long before = all->signals;
    if (fork() == 0) {
        while (all->signals < before + 3) usleep(1000);
        _exit(open("fifo", O_RDONLY) < 0);
    }
    report("restarted", open("fifo", O_WRONLY));
    wait(NULL);
}

/* The same on TCP, where edward may make the call itself. A full queue drops each SYN. */
static void connecting(void) {
    struct sockaddr_in own = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof own;
    int server = socket(AF_INET, SOCK_STREAM, 0), first = socket(AF_INET, SOCK_STREAM, 0);
    must(bind(server, (void *)&own, size), "bind"), listen(server, 0), getsockname(server, (void *)&own, &size);
    must(connect(first, (void *)&own, size), "connect");
    int client = socket(AF_INET, SOCK_STREAM, 0);
    handle(SIGALRM, 0), tick_every(100000);
    report("connect", connect(client, (void *)&own, size)), close(client);

    handle(SIGALRM, SA_RESTART);
    long before = all->signals;
    if (fork() == 0) {
        while (all->signals < before + 2) usleep(1000);
        _exit(accept(server, NULL, NULL) < 0);
    }
    report("restarted", connect(socket(AF_INET, SOCK_STREAM, 0), (void *)&own, size));
    wait(NULL);
}

static void attach_to_child(pid_t child) {
    int status;
    report("attach", ptrace(PTRACE_ATTACH, child, 0, 0));
    waitpid(child, &status, __WALL), kill(child, SIGKILL), waitpid(child, &status, __WALL);
}

/* A debugger that has a handler itself, and so do its children. */
static void debugger(void) {
    int status;
    handle(SIGUSR1, 0);
    pid_t child = fork();
    if (child == 0) _exit(ptrace(PTRACE_TRACEME, 0, 0, 0) ? errno : 0);
    waitpid(child, &status, 0), errno = WEXITSTATUS(status), report("traceme", -errno);
    if ((child = fork()) == 0) idle(NULL);
    attach_to_child(child);
    if ((child = fork()) == 0) work(NULL), idle(NULL);
    while (all->calls == 0) usleep(1000);
    attach_to_child(child);
}

int main(int words, char **word) {
    static const struct { const char *name; void (*run)(void); } scenes[] = {
        {"timer", timer},   {"realtime", realtime_timer},  {"threads", threads},
        {"forks", forks},   {"children", dying_children},  {"queued", queued},
        {"asleep", asleep}, {"sleepless", sleepless},      {"debugger", debugger},
        {"connecting", connecting},
    };
    all = mmap(NULL, sizeof *all, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    wanted = words > 2 ? atol(word[2]) : 0;
    setbuf(stdout, NULL);
    for (size_t index = 0; words > 1 && index < sizeof scenes / sizeof *scenes; index++) {
        if (strcmp(word[1], scenes[index].name)) continue;
        scenes[index].run(), tick_every(0);
        if (wanted) printf("%ld EINTR in %ld calls under %ld signals\n", all->failures, all->calls, all->signals);
        return 0;
    }
    return 2;
}
