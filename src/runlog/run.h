// What a training log has said so far, whatever wrote it. Nothing here is guessed: what the log leaves out is absent.
// Rows that a restart has superseded are gone. Text from the log holds no control characters.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace assay::runlog {

enum class Status { kIdle, kRunning, kPaused, kCompleted, kFailed, kStalled };

// "idle", "running" and so on.
std::string_view name_of(Status status);

enum class Format {
  kUnknown,
  kJsonLines,
  kTrainerState,
  kTrainerConsole,
  kLlamaFactory,
  kLightning,
  kKeras,
  kUltralytics,
  kCsv,
  kTensorBoard,
};

// The name that scripts see, such as "llama-factory".
std::string_view name_of(Format format);

// Where in the run a row was written. It is small, since a run may have millions.
class Row {
 public:
  Row() = default;
  Row(std::optional<std::int64_t> step, std::optional<double> epoch, std::optional<double> seconds = {})
      : step_(step.value_or(-1)), epoch_(epoch.value_or(-1)), seconds_(seconds.value_or(-1)) {}

  std::optional<std::int64_t> step() const { return step_ < 0 ? std::nullopt : std::optional(step_); }
  // As the log writes it: from 0, from 1, or with a fraction.
  std::optional<double> epoch() const { return epoch_ < 0 ? std::nullopt : std::optional(epoch_); }
  // Since the run began.
  std::optional<double> seconds() const { return seconds_ < 0 ? std::nullopt : std::optional(seconds_); }

  bool operator==(const Row&) const = default;

 private:
  std::int64_t step_ = -1;
  double epoch_ = -1;
  double seconds_ = -1;
};

// The points of one metric. Each belongs to a row of the run, in rising order; a value may be NaN or infinite.
class Series {
 public:
  explicit Series(std::string name = {}) : name_(std::move(name)) {}

  const std::string& name() const { return name_; }
  std::size_t size() const { return values_.size(); }
  bool empty() const { return values_.empty(); }
  std::span<const double> values() const { return values_; }

  // The index in `Run::rows` of a point.
  std::size_t row(std::size_t point) const {
    return point < unbroken_ ? first_row_ + point : later_rows_[point - unbroken_];
  }
  std::size_t last_row() const { return row(size() - 1); }

  // How many points lie in rows before `row`.
  std::size_t points_before(std::size_t row) const;

  // A cell of the history table, in logarithmic time.
  std::optional<double> at_row(std::size_t row) const;

  void append(std::size_t row, double value);
  void truncate(std::size_t points);

 private:
  std::string name_;
  std::vector<double> values_;
  // The first `unbroken_` points lie in consecutive rows, so a metric that every row has needs no list of rows.
  std::size_t first_row_ = 0;
  std::size_t unbroken_ = 0;
  std::vector<std::uint32_t> later_rows_;
};

// The metrics that Assay knows by their many names.
enum class Role { kLoss, kValidationLoss, kAccuracy, kValidationAccuracy, kLearningRate };
inline constexpr std::size_t kRoleCount = 5;

// The latest that the log has said of each.
struct Facts {
  std::optional<std::string> model;
  std::optional<std::string> optimizer;
  std::optional<std::int64_t> batch_size;
  std::optional<std::int64_t> total_steps;
  std::optional<double> total_epochs;
  std::optional<std::int64_t> batch;  // Within the epoch.
  std::optional<std::int64_t> total_batches;
  std::optional<double> tokens_per_second;
  std::optional<Status> status;
  // These may be ahead of the last row, as when a progress bar gives them.
  std::optional<std::int64_t> step;
  std::optional<double> epoch;
  std::optional<double> elapsed_seconds;
  std::optional<double> remaining_seconds;
};

// Lines, or records, that were neither blank nor understood.
struct Skipped {
  struct Line {
    std::size_t number = 0;  // From 1.
    std::string text;        // Its beginning.
  };
  static constexpr std::size_t kKept = 5;

  std::size_t count = 0;
  std::vector<Line> first;
};

// How the log has counted so far.
struct Counting {
  std::optional<double> first_epoch;
  bool fractional_epochs = false;  // 2.5 means that two and a half are done.
  bool steps_begin_each_epoch = false;
};

struct Run {
  Format format = Format::kUnknown;
  std::vector<Row> rows;
  // Every metric under the log's own name, in the order of first appearance. A restart may leave one empty.
  std::vector<Series> series;
  Facts facts;
  Skipped skipped;
  Counting counting;
  // Sentences on what was ambiguous or damaged in the file. A summary has them among its warnings.
  std::vector<std::string> doubts;

  // The points of one known metric. `sum` has them where the log gives only parts of a loss.
  struct Choice {
    std::vector<std::size_t> members;  // Indices in `series`.
    bool summed = false;
    Series sum;
  };
  Choice choices[kRoleCount];

  // Null when the log has no point of it. The pointer lasts until the run changes.
  const Series* find(Role role) const;
  const Series* find(std::string_view name) const;

  // The names of the series whose sum `find(role)` is; none when it is not a sum.
  std::vector<std::string> parts_of(Role role) const;
};

}  // namespace assay::runlog
