// What a Trainer's console has beside its dicts. Those have no step, but the training bar has the step, the total and
// the times. Other bars, for evaluation or loading, say nothing of the run.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "runlog/entry.h"
#include "runlog/run.h"

namespace assay::runlog {

class TrainerConsole {
 public:
  explicit TrainerConsole(Run& run) : run_(run) {}

  // False when `text` is neither a tqdm bar nor one of its moves of the cursor.
  bool read_bar(std::string_view text);

  // A Python traceback fails the run, until a loss follows.
  void read_failure(std::string_view line);

  // After each dict.
  void note_row(const Entry& entry);

  bool has_seen_bar() const { return has_seen_bar_; }

 private:
  struct Bar {
    std::int64_t done = 0;
    std::int64_t total = 0;
    std::optional<double> elapsed;
    std::optional<double> remaining;
  };

  static std::optional<Bar> parse_counts(std::string_view text);
  void show(const Bar& bar);

  Run& run_;
  bool has_seen_bar_ = false;
  bool has_ended_ = false;
  std::optional<Bar> last_bar_;
  // A training loss is printed while the training bar is the last one drawn, and that tells its total.
  std::optional<std::int64_t> training_total_;
};

}  // namespace assay::runlog
