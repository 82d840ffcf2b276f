// What reads the bytes of a log into a run. The run depends only on the bytes, never on where they were cut, and the
// parser holds a bounded part of them.
#pragma once

#include <string_view>

namespace assay::runlog {

class Parser {
 public:
  virtual ~Parser() = default;

  virtual void feed(std::string_view bytes) = 0;

  // No more will come.
  virtual void finish() = 0;

  // Whether the log could end here. One that is written whole each time cannot, until it is all there.
  virtual bool whole() const { return true; }
};

}  // namespace assay::runlog
