#pragma once

#include "server/insight/board.h"
#include "server/insight/recorder.h"

namespace lockbroker::insight {

// The fleet's notable holds.
class History {
 public:
  History(Board& board, Recorder& recorder) : board_(board), recorder_(recorder) {}

  // Writes one batch of what the recorder has. If Redis refuses, that waits for the next call.
  void write(Time now);
  [[nodiscard]] bool is_writing() const { return writing_; }

  // Newest first, with this broker's latest: the holds of one key, or of all that begin with it.
  void read(std::string_view key, bool is_prefix, Answer<std::vector<PastHold>> answer);

 private:
  Board& board_;
  Recorder& recorder_;
  bool writing_ = false;
};

}  // namespace lockbroker::insight
