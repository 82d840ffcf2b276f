// Logs that are lines of text, among any other output. A line ends at a line feed or a carriage return. The first row
// decides between a table and objects; a line that belongs to neither is counted as skipped.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "runlog/formats/csv.h"
#include "runlog/formats/dict_lines.h"
#include "runlog/formats/parser.h"
#include "runlog/run_builder.h"

namespace assay::runlog {

class Lines : public Parser {
 public:
  // What a line has past this is ignored.
  static constexpr std::size_t kLongestLine = 1 << 20;

  explicit Lines(RunBuilder& builder) : builder_(builder), objects_(builder), table_(builder) {}

  void feed(std::string_view bytes) override;
  void finish() override;

  // The lines that were not blank, unless a progress bar shows that a program is still starting.
  std::size_t lines_with_text() const { return objects_.has_seen_progress() ? 0 : lines_with_text_; }

  bool has_unread_end() const { return !begun_.empty() && !begun_is_read_; }

 private:
  void keep(std::string_view piece);
  void end_line(std::string_view last_piece, bool ended);
  bool read_object(std::string_view line);

  RunBuilder& builder_;
  DictLines objects_;
  Csv table_;
  std::string begun_;           // The line whose end has not come.
  bool begun_is_read_ = false;  // An object shows its own end, so it need not wait for the line's.
  std::size_t number_ = 1;
  std::size_t lines_with_text_ = 0;
};

}  // namespace assay::runlog
