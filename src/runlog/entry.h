// One row of a log between its format and the run: named values, sorted by what they mean.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runlog/names.h"
#include "runlog/run.h"

namespace assay::runlog {

// A name that a log uses.
struct Column {
  std::string name;
  Meaning meaning;
  std::optional<std::size_t> series;  // From its first point on.
  bool repeats = false;               // It has several points at one place as a habit, and not after a restart.
  bool just_replaced = false;
};

struct Entry {
  struct Metric {
    Column* column;
    double value;
  };

  std::optional<std::int64_t> step;
  std::optional<double> epoch;
  std::optional<double> duration;
  std::optional<double> timestamp;
  std::vector<Metric> metrics;
  Facts facts;
  bool closing = false;  // A Trainer's last row.

  // Keeps the memory of `metrics`.
  void clear();

  // `number` is `text` as a number, if it is one. A value that does not fit its name is left out.
  void take(Column& column, std::optional<double> number, std::string_view text, Format format);

  bool has_place() const { return step || epoch; }
  bool has(Role role) const;
};

}  // namespace assay::runlog
