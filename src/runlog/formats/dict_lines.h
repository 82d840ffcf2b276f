// Logs with an object on each line: JSON Lines, LLaMA-Factory's trainer_log.jsonl and the dicts that a Trainer prints.
#pragma once

#include <string_view>

#include "runlog/formats/dict.h"
#include "runlog/formats/trainer_console.h"
#include "runlog/run_builder.h"

namespace assay::runlog {

class DictLines {
 public:
  explicit DictLines(RunBuilder& builder) : builder_(builder), console_(builder.run()) {}

  // Takes the first object of a line, which need not have ended. False when there is none that belongs to a log.
  bool read_first_object(std::string_view line);

  // For a whole line that the above did not take. False when it is not understood either.
  bool read_rest(std::string_view line);

  // Whether a Trainer may be starting up.
  bool has_seen_progress() const { return console_.has_seen_bar(); }

 private:
  bool read_object(std::string_view text);
  Format format_of_object() const;

  RunBuilder& builder_;
  TrainerConsole console_;
  Dict dict_;
  Entry entry_;
};

}  // namespace assay::runlog
