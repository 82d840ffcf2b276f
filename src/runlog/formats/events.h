// One TensorBoard event file. Its scalars become points, and those of one step share a row. Events can be taken one at
// a time, so that the files of a run are merged in the order of their clocks.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "runlog/formats/parser.h"
#include "runlog/run_builder.h"

namespace assay::runlog {

class Events : public Parser {
 public:
  // `prefix` goes before each tag, since Keras writes the same ones into train/ and validation/.
  explicit Events(RunBuilder& builder, std::string prefix = {});
  ~Events() override;

  void feed(std::string_view bytes) override;
  void finish() override {}

  // `feed` in its steps: add bytes, and while there is a next event, take it.
  void append(std::string_view bytes);
  std::optional<double> next_time();
  void take_next();

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace assay::runlog
