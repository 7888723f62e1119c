#pragma once

#include "server/config/settings.h"
#include "server/insight/board.h"

namespace lockbroker::insight {

// The list of the brokers that use this Redis.
class Fleet {
 public:
  struct Member {
    std::string id;
    std::string version;
    Millis lease{0};
    Millis uptime{0};
  };

  Fleet(Board& board, const config::Settings& settings, Time now)
      : board_(board), settings_(settings), started_(now) {}

  // Renews this broker's entry if that is due.
  void tick(Time now);
  // Removes it for good.
  void leave();
  [[nodiscard]] bool is_writing() const { return writing_ > 0; }

  // By id, with this broker among them.
  void read(Answer<std::vector<Member>> answer);

 private:
  [[nodiscard]] Board::Texts announcement(const char* verb, Time now) const;

  Board& board_;
  const config::Settings& settings_;
  Time started_;
  Time due_ = Time::min();
  int writing_ = 0;
};

}  // namespace lockbroker::insight
