#include "runlog/epochs.h"

#include <algorithm>
#include <cmath>

namespace assay::runlog {
namespace {

const Row& row_of(const Run& run, const Series& series, std::size_t point) { return run.rows[series.row(point)]; }

// How many points just before `end` are of `epoch`.
std::size_t points_of_epoch(const Run& run, const Series& series, std::size_t end, double epoch) {
  std::size_t count = 0;
  while (count < end && row_of(run, series, end - count - 1).epoch() == epoch) ++count;
  return count;
}

bool shows_end(const Run& run, double epoch) {
  if (run.facts.batch && run.facts.total_batches) return *run.facts.batch >= *run.facts.total_batches;
  const Series* loss = run.find(Role::kLoss);
  const Series* validation = run.find(Role::kValidationLoss);
  // The epoch's only validation, with no training after it.
  if (validation != nullptr && points_of_epoch(run, *validation, validation->size(), epoch) == 1 &&
      (loss == nullptr || validation->last_row() >= loss->last_row())) {
    return true;
  }
  // Lightning logs every so many steps, which may happen to be once an epoch.
  const bool awaits_validation = run.format == Format::kLightning && validation != nullptr;
  if (loss == nullptr) return !run.rows.empty() && !run.rows.back().step();

  const std::size_t now = points_of_epoch(run, *loss, loss->size(), epoch);
  const std::size_t before = points_of_epoch(run, *loss, loss->size() - now, epoch - 1);
  const auto step = run.rows[loss->last_row()].step();
  // A row for each epoch.
  if (now == 1 && before <= 1 && !awaits_validation)
    return !run.facts.batch && (before == 1 || !step || static_cast<double>(*step) == epoch);
  // A row for each step, and as many as the epoch before had.
  if (now < 2 || now != before || !step) return false;
  return row_of(run, *loss, loss->size() - now).step() == *step + 1 - static_cast<std::int64_t>(now);
}

// A log that counts from 1 may validate the untrained model as epoch 0.
std::optional<double> first_trained_epoch(const Run& run) {
  const Series* loss = run.find(Role::kLoss);
  const Row first = loss == nullptr ? Row() : row_of(run, *loss, 0);
  return first.epoch() && !first.step() ? first.epoch() : run.counting.first_epoch;
}

}  // namespace

std::int64_t epochs_done(const Run& run, double epoch, bool has_ended) {
  constexpr double kRounding = 1e-6;
  if (run.counting.fractional_epochs || run.format == Format::kTrainerConsole || run.format == Format::kLlamaFactory) {
    return static_cast<std::int64_t>(std::floor(epoch + kRounding));
  }
  const bool from_zero =
      first_trained_epoch(run).value_or(epoch) == 0 || run.format == Format::kKeras || run.format == Format::kLightning;
  const std::int64_t earlier = static_cast<std::int64_t>(epoch) - (from_zero ? 0 : 1);
  return std::max<std::int64_t>(0, earlier + (has_ended || shows_end(run, epoch) ? 1 : 0));
}

}  // namespace assay::runlog
