// Reads one stream of bytes as whichever training log its content shows it to be. The run depends only on the bytes,
// never on the pieces in which they come.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

#include "base/error.h"
#include "runlog/formats/lines.h"
#include "runlog/formats/parser.h"
#include "runlog/run_builder.h"

namespace assay::runlog {

class LogReader {
 public:
  explicit LogReader(RunBuilder& builder) : builder_(builder) {}

  void feed(std::string_view bytes);
  void finish();

  bool whole() const { return parser_ != nullptr && parser_->whole(); }

  // Whether `finish` would read something.
  bool has_unread_end() const { return !head_.empty() || (lines_ != nullptr && lines_->has_unread_end()); }

  // Whether more than `lines` lines have come and none is a log's, or the bytes are not text.
  bool is_foreign(std::size_t lines = 0) const;

  // Says so, of the file called `name`.
  InputError refusal(std::string_view name) const;

 private:
  void choose_parser(bool ended);

  RunBuilder& builder_;
  std::string head_;  // Held until it tells the parser.
  std::unique_ptr<Parser> parser_;
  const Lines* lines_ = nullptr;  // The parser, if it is one.
  bool is_binary_ = false;
  bool is_utf16_ = false;
};

// "JSON Lines, ...", for a sentence.
std::string_view known_formats();

}  // namespace assay::runlog
