// A Trainer's trainer_state.json: one object, whose `log_history` is read a row at a time.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "runlog/formats/dict.h"
#include "runlog/formats/parser.h"
#include "runlog/run_builder.h"

namespace assay::runlog {

class TrainerState : public Parser {
 public:
  // Whether a file that begins with `head` is one; absent when only more of it can tell.
  static std::optional<bool> begins(std::string_view head);

  explicit TrainerState(RunBuilder& builder);

  void feed(std::string_view bytes) override;
  void finish() override;
  bool whole() const override { return closed_; }

 private:
  void take(char letter);
  void read_row();
  void read_outer();

  RunBuilder& builder_;
  Dict dict_;
  Entry entry_;
  std::string outer_;  // The object with an empty history, and without its spaces.
  std::string row_;
  std::size_t line_ = 1;
  std::size_t depth_ = 0;
  bool in_string_ = false;
  bool escaped_ = false;
  bool in_history_ = false;
  bool closed_ = false;
};

}  // namespace assay::runlog
