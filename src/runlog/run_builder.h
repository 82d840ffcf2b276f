// Makes a run of entries, for every format. It decides which series stands for each known metric, and drops what a
// restart supersedes, at a cost in proportion to what is dropped.
#pragma once

#include <compare>
#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "runlog/entry.h"
#include "runlog/run.h"

namespace assay::runlog {

class RunBuilder {
 public:
  // Names past this many are ignored, and the run says so.
  static constexpr std::size_t kMostColumns = 10'000;

  RunBuilder() = default;
  RunBuilder(const RunBuilder&) = delete;
  RunBuilder& operator=(const RunBuilder&) = delete;

  // Sums of parts are as of the last `settle`. Formats set `format`, `facts` and `doubts` here.
  Run& run() { return run_; }
  const Run& run() const { return run_; }

  // It lasts as long as the builder.
  Column& column(std::string_view name);

  // Takes the entry's facts, and makes a row of it unless it only describes the run.
  void add(Entry& entry);

  // The same, but joins the last row if that is at the same step and lacks these metrics.
  void join(Entry& entry);

  // Drops the points at or after `step` of the series whose names begin with `prefix`.
  void drop_from_step(std::int64_t step, std::string_view prefix);

  void skip(std::size_t number, std::string_view text);

  // Adds a sentence, unless the run has it or has plenty.
  void doubt(std::string sentence);

  // Brings the sums of parts up to date.
  void settle();

 private:
  struct NameHash {
    using is_transparent = void;
    std::size_t operator()(std::string_view name) const { return std::hash<std::string_view>()(name); }
  };

  void take(Entry& entry, bool may_join);
  void take_facts(const Entry& entry);
  std::optional<double> seconds_of(const Entry& entry);
  void add_series(Column& column);
  void choose(Role role);
  void make_way(Column& column, const Row& place);
  std::partial_ordering order(const Row& earlier, const Row& later) const;
  std::size_t drop_points(Series& series, const Row& place, std::size_t from_row);
  void drop_empty_rows(std::size_t from_row);
  void add_up(Run::Choice& choice);

  Run run_;
  std::unordered_map<std::string, Column, NameHash, std::equal_to<>> columns_;
  Column ignored_{.meaning = {.field = Field::kIgnored}};
  std::vector<const Column*> column_of_series_;
  std::optional<double> first_timestamp_;
  std::size_t settled_rows_ = 0;
};

}  // namespace assay::runlog
