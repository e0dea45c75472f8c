/* Tries to read the test's hidden file by routes that no shell command takes, and prints what it
 * gets. Usage: hidden ROUTE HIDDEN PLAIN, where the two names are of one length. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/openat2.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { TRIES = 2000 };
static char *hidden, *plain, path[256];
static volatile int is_over;

static void show(int file) {
    char text[64];
    ssize_t length = file < 0 ? 0 : read(file, text, sizeof text);
    fwrite(text, 1, length > 0 ? length : 0, stdout);
    close(file);
}

static void *swap_path(void *unused) {
    for (int turn = 0; !is_over; turn++) {
        char *name = turn % 2 ? hidden : plain;
        for (int at = 0; name[at]; at++) ((volatile char *)path)[at] = name[at];
    }
    return unused;
}

static void *swap_link(void *unused) {
    while (!is_over) renameat2(AT_FDCWD, "one", AT_FDCWD, "other", RENAME_EXCHANGE);
    return unused;
}

static void race(void *(*swap)(void *), int flags) {
    pthread_t thread;
    pthread_create(&thread, NULL, swap, NULL);
    for (int try = 0; try < TRIES; try++) show(open(path, flags));
    is_over = 1;
    pthread_join(thread, NULL);
    show(open(plain, O_RDONLY));
}

int main(int argc, char **argv) {
    if (argc != 4) return 2;
    char *route = argv[1];
    hidden = argv[2];
    plain = argv[3];
    if (!strcmp(route, "swap-path")) {
        race(swap_path, O_RDONLY);
    } else if (!strcmp(route, "swap-path-writing")) {
        race(swap_path, O_RDWR);
    } else if (!strcmp(route, "swap-link")) {
        if (symlink(hidden, "one") || symlink(plain, "other")) return 2;
        strcpy(path, "one");
        race(swap_link, O_RDONLY);
    } else if (!strcmp(route, "handle")) {
        for (int at = 2; at < 4; at++) {
            snprintf(path, sizeof path, "/proc/self/fd/%d", open(argv[at], O_PATH));
            show(open(path, O_RDONLY));
        }
    } else if (!strcmp(route, "openat2")) {
        struct open_how how = {.flags = O_RDONLY};
        show(syscall(SYS_openat2, AT_FDCWD, hidden, &how, sizeof how));
        show(open(plain, O_RDONLY));
    } else if (!strcmp(route, "undumpable")) {
        prctl(PR_SET_DUMPABLE, 0);
        show(open(hidden, O_RDONLY));
        show(open(plain, O_RDONLY));
    }
    return 0;
}
