#include "runlog/summary.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "runlog/epochs.h"
#include "runlog/warnings.h"

namespace assay::runlog {
namespace {

constexpr std::size_t kRecentRows = 100;

// The mean of the last few points against that of as many before them. A long series has more, since it is noisier.
Trend trend_of(std::span<const double> values) {
  constexpr double kFlatWithin = 0.001;
  if (values.size() < 2) return Trend::kUnknown;
  const std::size_t count = std::clamp<std::size_t>(values.size() / 10, 1, 100);
  const double now = std::accumulate(values.end() - count, values.end(), 0.0);
  const double before = std::accumulate(values.end() - 2 * count, values.end() - count, 0.0);
  if (!std::isfinite(now - before)) return Trend::kUnknown;
  // Noise alone moves the difference of the two sums by this much.
  double squared_moves = 0;
  for (std::size_t i = values.size() - 2 * count + 1; count > 1 && i < values.size(); ++i) {
    squared_moves += (values[i] - values[i - 1]) * (values[i] - values[i - 1]);
  }
  const double standard_error = std::sqrt(squared_moves / 2);
  if (std::abs(now - before) <= std::max(kFlatWithin * std::abs(before), 2 * standard_error)) return Trend::kFlat;
  return now < before ? Trend::kFalling : Trend::kRising;
}

std::optional<Reading> reading_of(const Run& run, Role role) {
  const Series* series = run.find(role);
  if (series == nullptr) return std::nullopt;
  return Reading{series->values().back(), trend_of(series->values()), run.parts_of(role)};
}

std::optional<Best> best_of(const Run& run, const Series& series) {
  std::optional<Best> best;
  for (std::size_t point = 0; point < series.size(); ++point) {
    const double value = series.values()[point];
    if (std::isfinite(value) && (!best || value < best->value)) best = Best{value, run.rows[series.row(point)]};
  }
  return best;
}

// What `get` finds in the last row that has it.
template <class Value>
std::optional<Value> latest(const Run& run, std::optional<Value> (Row::*get)() const) {
  const auto row = std::find_if(run.rows.rbegin(), run.rows.rend(), [&](const Row& each) { return (each.*get)(); });
  return row == run.rows.rend() ? std::nullopt : (*row.*get)();
}

std::optional<std::int64_t> step_of(const Run& run) {
  if (run.facts.step) return run.facts.step;
  // The last row may be of a metric with a count of its own, as Lightning's validation batches are.
  const Series* loss = run.find(Role::kLoss);
  return std::max(latest(run, &Row::step), loss == nullptr ? std::nullopt : run.rows[loss->last_row()].step());
}

// Ten of the log's usual waits, or three of its longest recent one or of its last evaluation.
std::optional<double> patience_of(const Run& run, const Activity& activity) {
  std::vector<double> waits;
  const auto add_wait_for = [&](std::size_t row) {
    const auto before = row == 0 ? std::optional(0.0) : run.rows[row - 1].seconds();
    const auto after = run.rows[row].seconds();
    if (before && after > before) waits.push_back(*after - *before);
  };
  for (std::size_t back = std::min(run.rows.size(), kRecentRows); back > 0; --back)
    add_wait_for(run.rows.size() - back);
  if (const Series* validation = run.find(Role::kValidationLoss)) add_wait_for(validation->last_row());
  if (waits.empty() && !activity.arrival_seconds) return std::nullopt;

  // TensorBoard's writers hold events back for up to two minutes.
  double patience =
      std::max(run.format == Format::kTensorBoard ? 180.0 : 30.0, 5 * activity.arrival_seconds.value_or(0));
  std::ranges::sort(waits);
  if (!waits.empty()) patience = std::max({patience, 10 * waits[waits.size() / 2], 3 * waits.back()});
  return patience;
}

// The pace of the recent rows, back to any restart, in seconds for each unit of `measure`.
template <class Value>
std::optional<double> pace_of(const Run& run, std::optional<Value> (Row::*measure)() const) {
  const Row* last = nullptr;
  const Row* first = nullptr;
  for (std::size_t back = 1; back <= std::min(run.rows.size(), kRecentRows); ++back) {
    const Row& row = run.rows[run.rows.size() - back];
    if (!row.seconds() || !(row.*measure)()) continue;
    if (first != nullptr && (row.seconds() > first->seconds() || (row.*measure)() > (first->*measure)())) break;
    if (last == nullptr) last = &row;
    first = &row;
  }
  if (first == nullptr || (first->*measure)() == (last->*measure)()) return std::nullopt;
  return (*last->seconds() - *first->seconds()) / static_cast<double>(*(last->*measure)() - *(first->*measure)());
}

// Where rows share whole epochs, the recent ones say nothing of an epoch's length. The last whole epoch does.
std::optional<double> eta_by_last_epoch(const Run& run, const Summary& summary) {
  const auto end_before = [&](double epoch) {
    return std::find_if(run.rows.rbegin(), run.rows.rend(),
                        [&](const Row& row) { return row.seconds() && row.epoch() && *row.epoch() < epoch; });
  };
  const auto end = end_before(*summary.epoch);
  if (end == run.rows.rend() || !(summary.elapsed_seconds >= end->seconds())) return std::nullopt;
  const auto start = end_before(*end->epoch());
  const bool is_first = start == run.rows.rend();
  const auto timed_rows = std::count_if(end, start, [](const Row& row) { return row.seconds().has_value(); });
  const double since = *summary.elapsed_seconds - *end->seconds();
  // A clock of timestamps starts at the first row, which may be late in the first epoch.
  const double pace = is_first ? std::max(*end->seconds(), since)
                               : (*end->seconds() - *start->seconds()) / (*end->epoch() - *start->epoch());
  if (timed_rows < 2 || pace <= 0) return std::nullopt;
  const double left = *run.facts.total_epochs - static_cast<double>(epochs_done(run, *end->epoch(), true));
  return std::max(0.0, left * pace - since);
}

std::optional<double> eta_of(const Run& run, const Summary& summary, const Activity& activity) {
  if (summary.status == Status::kCompleted) return 0;
  if (summary.status == Status::kFailed) return std::nullopt;
  if (run.facts.remaining_seconds) return run.facts.remaining_seconds;
  if (!summary.progress) return std::nullopt;
  const double left = 1 - *summary.progress;
  const bool by_steps = run.facts.total_steps && summary.step;
  if (!by_steps && !run.counting.fractional_epochs) {
    if (const auto eta = eta_by_last_epoch(run, summary)) return eta;
  }
  if (const auto pace = by_steps ? pace_of(run, &Row::step) : pace_of(run, &Row::epoch)) {
    return left * (by_steps ? static_cast<double>(*run.facts.total_steps) : *run.facts.total_epochs) * *pace;
  }
  if (summary.elapsed_seconds > 0.0 && *summary.progress > 0)
    return left * *summary.elapsed_seconds / *summary.progress;
  if (activity.progress_per_second) return left / *activity.progress_per_second;
  return std::nullopt;
}

void find_progress(const Run& run, Summary& summary) {
  const Facts& facts = run.facts;
  summary.step = step_of(run);
  summary.epoch = facts.epoch ? facts.epoch : latest(run, &Row::epoch);
  if (facts.total_steps && summary.step) {
    summary.progress = static_cast<double>(*summary.step) / static_cast<double>(*facts.total_steps);
  }
  if (summary.epoch) {
    summary.epochs_done =
        epochs_done(run, *summary.epoch, facts.status == Status::kCompleted || summary.progress >= 1.0);
    const double done = run.counting.fractional_epochs ? *summary.epoch : static_cast<double>(*summary.epochs_done);
    if (!summary.progress && facts.total_epochs) summary.progress = done / *facts.total_epochs;
  }
  if (summary.progress > 1.0) summary.progress = 1;
}

// The status that the log itself gives, before its quiet is counted.
Status logged_status(const Run& run, const Summary& summary) {
  if (run.facts.status) return *run.facts.status;
  if (summary.progress == 1.0) return Status::kCompleted;
  if (summary.loss && !std::isfinite(summary.loss->value)) return Status::kFailed;
  return Status::kRunning;
}

}  // namespace

Status status_after(const Summary& summary, const Activity& activity) {
  // With no pace to judge by, a long quiet may be the end or a long epoch.
  constexpr double kQuietUntilIdle = 600;
  const Status status = summary.status;
  if (status == Status::kCompleted || status == Status::kFailed || status == Status::kPaused) return status;
  const bool has_begun =
      summary.facts.status ? summary.facts.status == Status::kRunning : summary.rows > 0 || summary.step > 0;
  if (!has_begun || activity.closed) return Status::kIdle;
  if (activity.quiet_seconds <= summary.patience_seconds.value_or(kQuietUntilIdle)) return Status::kRunning;
  return summary.patience_seconds ? Status::kStalled : Status::kIdle;
}

Summary summarize(const Run& run, const Activity& activity) {
  Summary summary{.format = run.format,
                  .rows = run.rows.size(),
                  .loss = reading_of(run, Role::kLoss),
                  .val_loss = reading_of(run, Role::kValidationLoss),
                  .accuracy = reading_of(run, Role::kAccuracy),
                  .val_accuracy = reading_of(run, Role::kValidationAccuracy),
                  .learning_rate = reading_of(run, Role::kLearningRate),
                  .elapsed_seconds = run.facts.elapsed_seconds,
                  .quiet_seconds = activity.quiet_seconds,
                  .patience_seconds = patience_of(run, activity),
                  .facts = run.facts,
                  .skipped = run.skipped,
                  .warnings = warnings_of(run)};
  if (const Series* accuracy = run.find(Role::kValidationAccuracy)) summary.evaluations = accuracy->size();
  if (const Series* validation = run.find(Role::kValidationLoss)) {
    summary.evaluations = validation->size();
    summary.best_val_loss = best_of(run, *validation);
  }
  find_progress(run, summary);
  summary.status = logged_status(run, summary);
  summary.status = status_after(summary, activity);
  summary.eta_seconds = eta_of(run, summary, activity);
  return summary;
}

}  // namespace assay::runlog
