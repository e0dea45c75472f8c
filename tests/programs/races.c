// Workers whose calls fail or succeed according to what the others have just done.
//
//   races make FOLDER   each opens a file, and on ENOENT makes its folder and opens again
//   races cut FOLDER    one empties FOLDER/door/N while the other makes and removes the symlink `door`
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { WORKERS = 3, ROUNDS = 300 };

static int make(int worker) {
    for (int round = 0; round < ROUNDS; round++) {
        char folder[32], file[64];
        snprintf(folder, sizeof folder, "%d", round);
        snprintf(file, sizeof file, "%d/%d", round, worker);
        int fd = open(file, O_WRONLY | O_CREAT, 0644);
        if (fd < 0 && errno == ENOENT) {
            if (mkdir(folder, 0755) != 0 && errno != EEXIST) return 1;
            fd = open(file, O_WRONLY | O_CREAT, 0644);
        }
        if (fd < 0) return 1;
        close(fd);
    }
    return 0;
}

static int cut(int worker) {
    for (int round = 0; round < ROUNDS; round++) {
        char file[32];
        snprintf(file, sizeof file, "door/%d", round);
        if (worker > 0) {
            close(open(file, O_WRONLY | O_TRUNC));
        } else if (symlink("found", "door") != 0 || unlink("door") != 0) {
            return 1;
        }
    }
    return 0;
}

int main(int argc, char **argv) {
    if (argc != 3 || chdir(argv[2]) != 0) return 2;
    for (int worker = 0; worker < WORKERS; worker++) {
        if (fork() == 0) return strcmp(argv[1], "make") == 0 ? make(worker) : cut(worker);
    }
    int status, failed = 0;
    while (wait(&status) > 0) failed |= status != 0;
    return failed;
}
