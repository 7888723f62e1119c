// Preloaded into a driver, this hides from CLOCK_MONOTONIC as many seconds as the one byte in the
// file SLEPT_FILE says. With a freeze of that length, it is what a suspended host looks like.
// Go reads its clocks without libc, so to Go it is only a freeze.
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static const volatile unsigned char* slept;

__attribute__((constructor)) static void map_slept(void) {
  const int file = open(getenv("SLEPT_FILE"), O_RDONLY | O_CLOEXEC);
  slept = mmap(NULL, 1, PROT_READ, MAP_SHARED, file, 0);
  if (slept == MAP_FAILED) abort();
}

int clock_gettime(clockid_t clock, struct timespec* time) {
  const long outcome = syscall(SYS_clock_gettime, clock, time);
  if (slept && (clock == CLOCK_MONOTONIC || clock == CLOCK_MONOTONIC_COARSE))
    time->tv_sec -= *slept;
  return (int)outcome;
}
