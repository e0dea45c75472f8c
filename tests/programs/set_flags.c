/* Sets the no-dump flag of a file in each way that the kernel has, and prints each outcome. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { FILE_SETATTR = 469 };

static void report(long result) { puts(result < 0 && errno == EPERM ? "refused" : "passed"); }

int main(int count, char **words) {
    int file = open(words[count - 1], O_RDONLY), flags = 0;
    ioctl(file, FS_IOC_GETFLAGS, &flags);
    flags |= FS_NODUMP_FL;
    report(ioctl(file, FS_IOC_SETFLAGS, &flags));
    report(ioctl(file, FS_IOC_FSSETXATTR, &(struct fsxattr){.fsx_xflags = FS_XFLAG_NODUMP}));
    uint64_t attributes[3] = {FS_XFLAG_NODUMP};
    report(syscall(FILE_SETATTR, AT_FDCWD, words[count - 1], attributes, sizeof attributes, 0));
}
