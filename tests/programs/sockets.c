// Reaches the test's own servers in each way that the kernel offers.
//
//   sockets each ADDRESS PORT            one line a way: its name, and "ok" or the error
//   sockets observe ADDRESS PORT CLOSED  what a client can see of its own connections
//   sockets own                          serves and connects on loopback by itself
//   sockets stall                        a blocking connect that a signal has to end
//   sockets unix PATH
//   sockets hidden ADDRESS PORT PATH     connects as a process that cannot be inspected
//   sockets race WAY TIMES PORT ONE OTHER   another thread keeps swapping the two addresses
#define _GNU_SOURCE
#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>
#include <unistd.h>

static struct sockaddr_storage target;
static socklen_t length;
#define TARGET (struct sockaddr *)&target, length

static void aim(const char *address, const char *port) {
    struct addrinfo *found, hints = {.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM};
    if (getaddrinfo(address, port, &hints, &found)) exit(2);
    memcpy(&target, found->ai_addr, length = found->ai_addrlen);
}

static int make(int kind) { return socket(target.ss_family, kind, 0); }

static void say(const char *what, long result) {
    printf("%s %s\n", what, result < 0 ? strerrorname_np(errno) : "ok");
}

static int option(int fd, int level, int name) {
    int value = -1;
    getsockopt(fd, level, name, &value, &(socklen_t){sizeof value});
    return value;
}

static void await(int fd, short events) { poll(&(struct pollfd){fd, events, 0}, 1, 30000); }

static struct msghdr message(struct iovec *data) {
    return (struct msghdr){.msg_name = &target, .msg_namelen = length, .msg_iov = data, .msg_iovlen = 1};
}

// The servers echo, so "ok" means that the bytes got there.
static long echoed(int fd, long sent) {
    char reply[8];
    if (sent < 0) return sent;
    await(fd, POLLIN);
    errno = EPROTO;
    return recv(fd, reply, sizeof reply, MSG_DONTWAIT) == 2 && !memcmp(reply, "hi", 2) ? 0 : -1;
}

static void each(void) {
    struct iovec data = {"hi", 2};
    struct mmsghdr batch[2] = {{message(&data), 0}, {message(&data), 0}};
    int fd = make(SOCK_STREAM);
    say("connect", echoed(fd, connect(fd, TARGET) ?: write(fd, "hi", 2)));
    fd = make(SOCK_STREAM | SOCK_NONBLOCK);
    long begun = connect(fd, TARGET) && errno != EINPROGRESS ? -1 : (await(fd, POLLOUT), 0);
    say("nonblocking", echoed(fd, begun ?: write(fd, "hi", 2)));
    fd = make(SOCK_STREAM);
    say("fastopen", echoed(fd, sendto(fd, "hi", 2, MSG_FASTOPEN, TARGET)));
    fd = make(SOCK_DGRAM);
    say("udp", echoed(fd, connect(fd, TARGET) ?: write(fd, "hi", 2)));
    fd = make(SOCK_DGRAM);
    say("sendto", echoed(fd, sendto(fd, "hi", 2, 0, TARGET)));
    fd = make(SOCK_DGRAM);
    say("sendmsg", echoed(fd, sendmsg(fd, &batch[0].msg_hdr, 0)));
    fd = make(SOCK_DGRAM);
    int sent = sendmmsg(fd, batch, 2, 0);
    say("sendmmsg", echoed(fd, sent == 2 && batch[1].msg_len == 2 ? echoed(fd, 0) : -1));
}

static void observe(const char *address, const char *closed) {
    int fd = make(SOCK_STREAM | SOCK_NONBLOCK), events = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLIN};
    struct sockaddr_storage peer = {0};
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    epoll_ctl(events, EPOLL_CTL_ADD, fd, &event);
    say("begin", connect(fd, TARGET));
    await(fd, POLLOUT);
    printf("error %d\n", option(fd, SOL_SOCKET, SO_ERROR));
    say("again", connect(fd, TARGET));
    say("and again", connect(fd, TARGET));
    printf("options %d %d\n", option(fd, SOL_SOCKET, SO_KEEPALIVE), option(fd, IPPROTO_TCP, TCP_NODELAY));
    getpeername(fd, (struct sockaddr *)&peer, &(socklen_t){sizeof peer});
    printf("peer %d\n", !memcmp(&peer, &target, length));
    struct iovec data = {"hi", 2};
    say("sendmsg", sendmsg(fd, &(struct msghdr){.msg_iov = &data, .msg_iovlen = 1}, 0));
    printf("epoll %d\n", epoll_wait(events, &event, 1, 30000));
    say("no descriptor", connect(999, TARGET));
    say("no socket", connect(0, TARGET));
    say("no memory", connect(make(SOCK_STREAM), (void *)8, length));
    fd = make(SOCK_DGRAM);
    say("no address", sendmsg(fd, &(struct msghdr){.msg_iov = &data, .msg_iovlen = 1}, 0));
    say("disconnect", connect(fd, &(struct sockaddr){AF_UNSPEC, {0}}, sizeof(struct sockaddr)));
    aim(address, closed);
    say("closed", connect(make(SOCK_STREAM), TARGET));
}

static int serve(int kind) {
    aim("127.0.0.1", "0");
    int fd = make(kind);
    if (bind(fd, TARGET) || getsockname(fd, (struct sockaddr *)&target, &length)) exit(2);
    return fd;
}

static void own(void) {
    int server = serve(SOCK_STREAM), client;
    say("early", connect(make(SOCK_STREAM), TARGET));
    listen(server, 1);
    say("tcp", connect(make(SOCK_STREAM), TARGET));
    listen(server = make(SOCK_STREAM), 1);
    struct sockaddr_in chosen;
    getsockname(server, (struct sockaddr *)&chosen, &(socklen_t){sizeof chosen});
    ((struct sockaddr_in *)&target)->sin_port = chosen.sin_port;
    say("never bound", connect(make(SOCK_STREAM), TARGET));
    close(server);
    server = serve(SOCK_DGRAM), client = make(SOCK_DGRAM);
    say("udp", sendto(client, "hi", 2, 0, TARGET));
    char bytes[2];
    recvfrom(server, bytes, 2, 0, (struct sockaddr *)&target, &length);
    say("reply", echoed(client, sendto(server, bytes, 2, 0, TARGET)));
}

static void local(const char *path) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    strncpy(address.sun_path, path, sizeof address.sun_path - 1);
    say("unix", connect(socket(AF_UNIX, SOCK_STREAM, 0), (void *)&address, sizeof address));
}

static void ignore(int signal) { (void)signal; }

// A listener whose queue is full drops the next handshake.
static void stall(void) {
    listen(serve(SOCK_STREAM), 0);
    say("first", connect(make(SOCK_STREAM), TARGET));
    int fd = make(SOCK_STREAM);
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){0, 50000}, sizeof(struct timeval));
    say("limited", connect(fd, TARGET));
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 100000}, {0, 100000}}, NULL);
    say("interrupted", connect(make(SOCK_STREAM), TARGET));
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
}

static struct sockaddr_storage choices[2];
static volatile int swapped[2] = {-1, -1};
enum { SHARED = 500 };

static void *swap(void *unused) {
    for (unsigned turn = 0;; turn++) {
        for (size_t at = 0; at < 8; at++) ((volatile char *)&target)[at] = ((char *)&choices[turn % 2])[at];
        if (swapped[0] >= 0) dup2(swapped[turn / 2 % 2], SHARED);
    }
    return unused;
}

// Goes on until it has met both addresses, and prints how many calls went through.
static void race(const char *way, int times) {
    struct iovec data = {"hi", 2};
    int passed = 0, refused = 0, datagrams = make(SOCK_DGRAM);
    if (!strcmp(way, "descriptor")) swapped[1] = make(SOCK_STREAM), swapped[0] = socket(AF_UNIX, SOCK_STREAM, 0);
    pthread_create(&(pthread_t){0}, NULL, swap, NULL);
    while (times-- > 0 || !passed || !refused) {
        errno = 0;
        struct mmsghdr batch = {message(&data), 0};
        int fd = socket(AF_INET, SOCK_STREAM, 0);
        // A reset leaves no port in TIME_WAIT.
        setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
        if (!strcmp(way, "connect")) passed += !connect(fd, TARGET);
        if (!strcmp(way, "fastopen")) passed += sendto(fd, "hi", 2, MSG_FASTOPEN, TARGET) >= 0;
        if (!strcmp(way, "sendto")) passed += sendto(datagrams, "hi", 2, 0, TARGET) >= 0;
        if (!strcmp(way, "sendmmsg")) passed += sendmmsg(datagrams, &batch, 1, 0) >= 0;
        if (!strcmp(way, "descriptor") && !connect(SHARED, TARGET)) {
            passed++;
            connect(swapped[1], &(struct sockaddr){AF_UNSPEC, {0}}, sizeof(struct sockaddr));
        }
        refused |= errno == EPERM;
        close(fd);
    }
    printf("%d\n", passed);
}

int main(int count, char **words) {
    const char *mode = count > 1 ? words[1] : "";
    if (!strcmp(mode, "each") && count == 4) {
        aim(words[2], words[3]), each();
    } else if (!strcmp(mode, "observe") && count == 5) {
        aim(words[2], words[3]), observe(words[2], words[4]);
    } else if (!strcmp(mode, "own")) {
        own();
    } else if (!strcmp(mode, "stall")) {
        stall();
    } else if (!strcmp(mode, "unix") && count == 3) {
        local(words[2]);
    } else if (!strcmp(mode, "hidden") && count == 5) {
        aim(words[2], words[3]);
        int earlier = make(SOCK_STREAM);
        prctl(PR_SET_DUMPABLE, 0);
        connect(earlier, TARGET);
        sendto(make(SOCK_DGRAM), "hi", 2, 0, TARGET);
        local(words[4]);
    } else if (!strcmp(mode, "race") && count == 7) {
        aim(words[6], words[4]), choices[1] = target;
        aim(words[5], words[4]), choices[0] = target;
        race(words[2], atoi(words[3]));
    } else {
        return 2;
    }
}
