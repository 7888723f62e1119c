// Preloaded into a broker or a Redis, this shifts its wall clock by the seconds in the file that
// CLOCK_OFFSET_FILE names, and shifts back the wall-clock deadlines that it gives the kernel.
// libfaketime would also shift Asio's monotonic timerfd, and miss Abseil's futex waits.
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdarg>
#include <cstdint>
#include <cstdlib>
#include <ctime>

namespace {

const std::atomic<int64_t>* shared_offset = nullptr;

[[gnu::constructor]] void map_offset() {
  const int file = open(std::getenv("CLOCK_OFFSET_FILE"), O_RDONLY | O_CLOEXEC);
  void* mapped = mmap(nullptr, sizeof(int64_t), PROT_READ, MAP_SHARED, file, 0);
  if (mapped == MAP_FAILED) std::abort();
  shared_offset = static_cast<const std::atomic<int64_t>*>(mapped);
}

int64_t offset() { return shared_offset == nullptr ? 0 : shared_offset->load(); }

template <class Function>
Function* real(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved
extern "C" int clock_gettime(clockid_t clock, timespec* time) noexcept {
  static auto* const next = real<int(clockid_t, timespec*)>("clock_gettime");
  const int outcome = next(clock, time);
  if (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE) time->tv_sec += offset();
  return outcome;
}

extern "C" int gettimeofday(timeval* time, void* /*zone*/) noexcept {
  timespec now{};
  const int outcome = clock_gettime(CLOCK_REALTIME, &now);
  *time = {now.tv_sec, now.tv_nsec / 1000};
  return outcome;
}

extern "C" long syscall(long number, ...) noexcept {
  static auto* const next = real<long(long, ...)>("syscall");
  std::array<long, 6> words{};
  va_list arguments;
  va_start(arguments, number);
  for (long& word : words) word = va_arg(arguments, long);
  va_end(arguments);
  timespec deadline{};
  if (number == SYS_futex && (words[1] & FUTEX_CLOCK_REALTIME) != 0 && words[3] != 0) {
    deadline = *reinterpret_cast<const timespec*>(words[3]);  // NOLINT(performance-no-int-to-ptr)
    // A deadline that has passed may be the epoch, and the kernel refuses a negative one.
    deadline.tv_sec = std::max<time_t>(deadline.tv_sec - offset(), 0);
    words[3] = reinterpret_cast<long>(&deadline);
  }
  return next(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
