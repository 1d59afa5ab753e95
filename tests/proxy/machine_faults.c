// Loaded into a proxy with LD_PRELOAD. Each fault lasts while a file of its name is in the
// proxy's working folder.

#define _GNU_SOURCE
#include <errno.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *time) {
    int result = syscall(SYS_clock_gettime, clock, time);
    if (clock == CLOCK_REALTIME && access("clock-ahead", F_OK) == 0) {
        time->tv_sec += 365 * 24 * 3600;
    }
    return result;
}

int fsync(int file) {
    while (access("disk-stalled", F_OK) == 0) {
        usleep(10000);
    }
    if (access("disk-failing", F_OK) == 0) {
        errno = EIO;
        return -1;
    }
    return syscall(SYS_fsync, file);
}

int fdatasync(int file) {
    return fsync(file);
}
