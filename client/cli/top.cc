#include <poll.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <sstream>

#include "client/cli/broker.h"
#include "client/cli/fleet_tables.h"
#include "client/cli/json.h"
#include "client/cli/lock_tables.h"
#include "client/cli/report.h"
#include "client/cli/verbs.h"

namespace lockctl {
namespace {

struct Size {
  size_t lines = 40;
  size_t columns = 200;
};

// The terminal's alternate screen, with single key presses, until the end or a fatal signal.
class Screen {
 public:
  Screen() {
    tcgetattr(STDOUT_FILENO, &original);
    for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT}) {
      std::signal(signal, [](int number) {
        restore();
        _exit(kExitSignal + number);
      });
    }
    std::signal(SIGWINCH, [](int) {});  // interrupts the pause
    termios keys = original;
    keys.c_lflag &= ~static_cast<tcflag_t>(ICANON | ECHO);
    keys.c_cc[VSUSP] = _POSIX_VDISABLE;
    tcsetattr(STDOUT_FILENO, TCSANOW, &keys);
    print("\x1b[?1049h\x1b[?25l");
  }
  Screen(const Screen&) = delete;
  Screen& operator=(const Screen&) = delete;
  ~Screen() { restore(); }

  [[nodiscard]] static Size size() {
    winsize window{};
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &window);
    return window.ws_row > 0 && window.ws_col > 0 ? Size{window.ws_row, window.ws_col} : Size{};
  }

  static void draw(const std::string& frame) {
    const auto [lines, columns] = size();
    std::string output = "\x1b[H";
    std::istringstream stream(frame);
    std::string line;
    for (size_t drawn = 0; drawn < lines && std::getline(stream, line); ++drawn) {
      output += (drawn > 0 ? "\n" : "") + clip(line, columns - 1) + "\x1b[K";
    }
    print(output + "\x1b[J");
  }

  // True if the user pressed q. Any other key ends the pause early.
  [[nodiscard]] static bool pause(Millis duration) {
    pollfd keyboard{.fd = isatty(STDIN_FILENO) != 0 ? STDIN_FILENO : -1, .events = POLLIN};
    char key = 0;
    if (poll(&keyboard, 1, static_cast<int>(duration.count())) <= 0) return false;
    return read(STDIN_FILENO, &key, 1) <= 0 || key == 'q';
  }

 private:
  static void restore() {
    constexpr std::string_view kLeave = "\x1b[?25h\x1b[?1049l";
    [[maybe_unused]] const auto written = write(STDOUT_FILENO, kLeave.data(), kLeave.size());
    tcsetattr(STDOUT_FILENO, TCSANOW, &original);
  }

  static inline termios original{};
};

std::string frame(const Broker& broker, const Arguments& arguments, Size size,
                  const std::string& hint) {
  constexpr size_t kOtherLines = 4;
  const v1::BrokerStatus status = broker.status();
  const std::string heading = printable(status.id() + " at " + broker.address() + ", " +
                                        status.topology() + ", " + granting_phrase(status));
  const std::string busiest =
      busiest_table(broker.busiest(arguments.subject),
                    arguments.busiest ? size.lines : size.lines / 5, size.columns);
  if (arguments.busiest) return heading + hint + "\n\n" + busiest;
  const size_t taken = kOtherLines + std::ranges::count(busiest, '\n');
  const auto locks = broker.list(arguments.subject, {});
  int64_t holders = 0;
  int64_t waiters = 0;
  for (const v1::LockState& lock : locks) {
    holders += lock.holder_count();
    waiters += lock.waiter_count();
  }
  const std::string advice = locks.empty() ? pattern_hint(arguments.subject) : "";
  return heading + "\nlocks: " + std::to_string(locks.size()) +
         "   holders: " + std::to_string(holders) + "   waiters: " + std::to_string(waiters) +
         hint + "\n" + printable(advice) + "\n" +
         top_tables(locks, std::max(size.lines, taken) - taken, size.columns) + "\n" + busiest;
}

}  // namespace

int top(const Arguments& arguments) {
  const Broker broker(arguments);
  if (arguments.json) {
    return arguments.busiest ? show(arguments, to_json(broker.busiest(arguments.subject)), "")
                             : list(arguments);
  }
  if (arguments.once || isatty(STDOUT_FILENO) == 0) {
    print(frame(broker, arguments, {}, ""));
    return 0;
  }
  const Millis interval = std::max(arguments.interval, Millis(100));
  const std::string hint = "   (every " + format_duration(interval) + "; q quits)";
  // A first failure is an error. Later ones are shown until they pass.
  std::string current = frame(broker, arguments, Screen::size(), hint);
  const Screen screen;
  for (Screen::draw(current); !Screen::pause(interval); Screen::draw(current)) {
    try {
      current = frame(broker, arguments, Screen::size(), hint);
    } catch (const lockbroker::Error& error) {
      current = printable(error.what()) + "\ntrying again" + hint;
    }
  }
  return 0;
}

}  // namespace lockctl
