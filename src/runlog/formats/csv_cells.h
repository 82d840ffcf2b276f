// The cells of one line of a table, and their numbers as programs and spreadsheets of any country write them.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

namespace assay::runlog {

// Replaces `cells`, which come without padding and quotes. A run of spaces is one separator.
void split_cells(std::string_view line, char separator, std::vector<std::string_view>& cells);

// Whether the cell is empty, or is "NA" or the like.
bool is_gap(std::string_view cell);

// Learns from a file's numbers which mark is its decimal one.
class CellNumbers {
 public:
  // A count, such as a step, has no fraction, so "1,234" and "1.234" are both over a thousand there.
  std::optional<double> parse(std::string_view cell, bool is_count);

  // Whether the last cell was such as "1,234", and was read as a fraction with nothing yet to show that it is one.
  bool guessed() const { return guessed_; }
  bool has_decimal_commas() const { return decimal_commas_; }

 private:
  std::optional<double> parse_local(std::string_view cell, bool is_count);

  bool decimal_points_ = false;
  bool decimal_commas_ = false;
  bool guessed_ = false;
};

}  // namespace assay::runlog
