#include "runlog/run_builder.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "runlog/text.h"

namespace assay::runlog {
namespace {

template <class Value>
void update(std::optional<Value>& to, const std::optional<Value>& from) {
  if (from) to = from;
}

}  // namespace

Column& RunBuilder::column(std::string_view name) {
  constexpr std::size_t kLongestName = 500;
  name = name.substr(0, kLongestName);
  if (const auto found = columns_.find(name); found != columns_.end()) return found->second;
  if (columns_.size() == kMostColumns) {
    doubt(fmt::format("The log has more than {} names of metrics; the later ones are left out.", kMostColumns));
    return ignored_;
  }
  return columns_.emplace(name, Column{.name = excerpt(trimmed(name)), .meaning = meaning_of(name)}).first->second;
}

void RunBuilder::add(Entry& entry) { take(entry, false); }

void RunBuilder::join(Entry& entry) { take(entry, true); }

void RunBuilder::take(Entry& entry, bool may_join) {
  const Row place(entry.step, entry.epoch);
  for (auto& [column, value] : entry.metrics) {
    // This `train_loss` is the mean of the whole run. It goes under the name that it has in TensorBoard.
    if (entry.closing && column->meaning.key == "train_loss") column = &this->column("train/train_loss");
    if (!column->series) add_series(*column);
    make_way(*column, place);
  }
  take_facts(entry);
  const std::optional<double> seconds = seconds_of(entry);
  update(run_.facts.elapsed_seconds, seconds);

  if (entry.metrics.empty() && (!entry.has_place() || entry.facts.status)) {
    update(run_.facts.step, entry.step);
    update(run_.facts.epoch, entry.epoch);
    return;
  }
  if (entry.step) run_.facts.step.reset();
  if (entry.epoch) {
    run_.facts.epoch.reset();
    if (!run_.counting.first_epoch) run_.counting.first_epoch = entry.epoch;
    if (*entry.epoch != std::floor(*entry.epoch)) run_.counting.fractional_epochs = true;
  }

  std::vector<Row>& rows = run_.rows;
  const auto in_last_row = [&](const Entry::Metric& metric) {
    const Series& series = run_.series[*metric.column->series];
    return !series.empty() && series.last_row() == rows.size() - 1;
  };
  if (may_join && !rows.empty() && rows.back().step() == entry.step &&
      std::ranges::none_of(entry.metrics, in_last_row)) {
    rows.back() = Row(entry.step, entry.epoch ? entry.epoch : rows.back().epoch(), seconds);
  } else {
    rows.emplace_back(entry.step, entry.epoch, seconds);
  }
  settled_rows_ = std::min(settled_rows_, rows.size() - 1);
  for (const Entry::Metric& metric : entry.metrics) {
    if (!in_last_row(metric)) run_.series[*metric.column->series].append(rows.size() - 1, metric.value);
  }
}

void RunBuilder::take_facts(const Entry& entry) {
  Facts& facts = run_.facts;
  // Training that goes on has resumed, whatever was said before. An evaluation may follow the end.
  if (entry.has(Role::kLoss)) {
    facts.status.reset();
    if (entry.step) facts.remaining_seconds.reset();
  }
  if (entry.closing) facts.status = Status::kCompleted;
  update(facts.status, entry.facts.status);
  update(facts.model, entry.facts.model);
  update(facts.optimizer, entry.facts.optimizer);
  update(facts.batch_size, entry.facts.batch_size);
  update(facts.total_steps, entry.facts.total_steps);
  update(facts.total_epochs, entry.facts.total_epochs);
  update(facts.batch, entry.facts.batch);
  update(facts.total_batches, entry.facts.total_batches);
  update(facts.tokens_per_second, entry.facts.tokens_per_second);
  update(facts.remaining_seconds, entry.facts.remaining_seconds);
}

std::optional<double> RunBuilder::seconds_of(const Entry& entry) {
  if (entry.facts.elapsed_seconds) return entry.facts.elapsed_seconds;
  if (entry.duration) {
    const auto timed = std::find_if(run_.rows.rbegin(), run_.rows.rend(), [](const Row& row) { return row.seconds(); });
    return (timed == run_.rows.rend() ? 0 : *timed->seconds()) + *entry.duration;
  }
  if (!entry.timestamp) return std::nullopt;
  if (!first_timestamp_) first_timestamp_ = entry.timestamp;
  return std::max(0.0, *entry.timestamp - *first_timestamp_);
}

void RunBuilder::add_series(Column& column) {
  column.series = run_.series.size();
  run_.series.emplace_back(column.name);
  column_of_series_.push_back(&column);
  if (column.meaning.role) choose(*column.meaning.role);
}

void RunBuilder::choose(Role role) {
  // The best series of each part; the whole is the part with no name.
  std::map<std::string_view, std::size_t> best;
  for (std::size_t index = 0; index < column_of_series_.size(); ++index) {
    const Meaning& meaning = column_of_series_[index]->meaning;
    if (meaning.role != role) continue;
    std::size_t& rival = best.emplace(meaning.part, index).first->second;
    if (meaning.rank < column_of_series_[rival]->meaning.rank) rival = index;
  }
  if (best.contains("")) best.erase(std::next(best.begin()), best.end());

  Run::Choice& choice = run_.choices[static_cast<std::size_t>(role)];
  choice = {.summed = best.size() > 1, .sum = Series(role == Role::kLoss ? "loss" : "val_loss")};
  for (const auto& [part, index] : best) choice.members.push_back(index);
  std::ranges::sort(choice.members);
  if (choice.summed) settled_rows_ = 0;
}

std::partial_ordering RunBuilder::order(const Row& earlier, const Row& later) const {
  const auto by_epoch =
      earlier.epoch() && later.epoch() ? *earlier.epoch() <=> *later.epoch() : std::partial_ordering::unordered;
  if (by_epoch < 0 || !earlier.step() || !later.step()) return by_epoch;
  if (by_epoch > 0 && run_.counting.steps_begin_each_epoch) return by_epoch;
  return *earlier.step() <=> *later.step();
}

// A series that returns to a place where it has been loses its points from there on. When it is the training loss, the
// run has restarted, and so do the other series. One of those alone proves less: it may count steps of its own.
void RunBuilder::make_way(Column& column, const Row& place) {
  Series& series = run_.series[*column.series];
  if (series.empty()) return;
  const Row& last = run_.rows[series.last_row()];
  const bool replaced_before = std::exchange(column.just_replaced, false);
  const auto is_training_loss = [&] {
    return std::ranges::count(run_.choices[static_cast<std::size_t>(Role::kLoss)].members, *column.series) > 0;
  };

  const std::partial_ordering last_to_new = order(last, place);
  if (!(last_to_new >= 0)) {
    if (place.step() && place.step() <= last.step() && is_training_loss()) run_.counting.steps_begin_each_epoch = true;
    return;
  }
  const bool restart = is_training_loss();
  if (last_to_new == 0) {
    // Epochs that are rounded for print repeat, and so does a place that has a row for each batch.
    const bool rounded = !place.step() && run_.counting.fractional_epochs;
    // A first place that repeats shows the habit, unless validation has closed it or the writer has no such habit.
    const auto& validations = run_.choices[static_cast<std::size_t>(Role::kValidationLoss)].members;
    const bool closed =
        run_.format != Format::kTrainerConsole && std::ranges::any_of(validations, [&](std::size_t index) {
          return !run_.series[index].empty() && run_.series[index].last_row() >= series.last_row();
        });
    const bool habit = series.size() == 1 && !closed && run_.format != Format::kLlamaFactory;
    column.repeats = column.repeats || rounded || replaced_before || habit;
    if (column.repeats || !restart) return;
    column.just_replaced = true;
  }
  const std::size_t from_row = drop_points(series, place, 0);
  if (restart) {
    for (Series& other : run_.series) drop_points(other, place, from_row);
  }
  drop_empty_rows(from_row);
}

// Returns the row of the earliest point dropped.
std::size_t RunBuilder::drop_points(Series& series, const Row& place, std::size_t from_row) {
  std::size_t kept = series.size();
  while (kept > 0 && series.row(kept - 1) >= from_row && order(run_.rows[series.row(kept - 1)], place) >= 0) --kept;
  const std::size_t earliest = kept < series.size() ? series.row(kept) : run_.rows.size();
  series.truncate(kept);
  return earliest;
}

void RunBuilder::drop_from_step(std::int64_t step, std::string_view prefix) {
  std::size_t from_row = run_.rows.size();
  for (Series& series : run_.series) {
    if (series.name().starts_with(prefix)) from_row = std::min(from_row, drop_points(series, Row(step, {}), 0));
  }
  drop_empty_rows(from_row);
}

void RunBuilder::drop_empty_rows(std::size_t from_row) {
  std::vector<Row>& rows = run_.rows;
  std::vector<bool> used(rows.size() - from_row);
  for (const Series& series : run_.series) {
    for (std::size_t point = series.points_before(from_row); point < series.size(); ++point) {
      used[series.row(point) - from_row] = true;
    }
  }
  std::vector<std::size_t> moved_to(used.size());
  std::size_t kept = from_row;
  for (std::size_t index = 0; index < used.size(); ++index) {
    moved_to[index] = kept;
    if (used[index]) rows[kept++] = rows[from_row + index];
  }
  rows.resize(kept);

  std::vector<std::pair<std::size_t, double>> points;
  for (Series& series : run_.series) {
    const std::size_t first = series.points_before(from_row);
    points.clear();
    for (std::size_t point = first; point < series.size(); ++point) {
      points.emplace_back(moved_to[series.row(point) - from_row], series.values()[point]);
    }
    series.truncate(first);
    for (const auto& [row, value] : points) series.append(row, value);
  }
  settled_rows_ = std::min(settled_rows_, from_row);
}

void RunBuilder::skip(std::size_t number, std::string_view text) {
  ++run_.skipped.count;
  if (run_.skipped.first.size() < Skipped::kKept) run_.skipped.first.push_back({number, excerpt(text)});
}

void RunBuilder::doubt(std::string sentence) {
  constexpr std::size_t kPlenty = 5;
  if (run_.doubts.size() < kPlenty && std::ranges::count(run_.doubts, sentence) == 0) {
    run_.doubts.push_back(std::move(sentence));
  }
}

void RunBuilder::settle() {
  for (Run::Choice& choice : run_.choices) {
    if (choice.summed) add_up(choice);
  }
  settled_rows_ = run_.rows.size();
}

// Parts may come in rows of their own, so a sum is of each part's latest value, and a place keeps only its last sum.
void RunBuilder::add_up(Run::Choice& choice) {
  Series& sum = choice.sum;
  // A later row may have replaced the sum of the last settled row that has a part, so that one is made again.
  std::size_t from_row = 0;
  for (const std::size_t member : choice.members) {
    const Series& part = run_.series[member];
    if (const std::size_t before = part.points_before(settled_rows_))
      from_row = std::max(from_row, part.row(before - 1));
  }
  sum.truncate(sum.points_before(from_row));

  std::vector<std::size_t> taken;
  taken.reserve(choice.members.size());
  for (const std::size_t member : choice.members) taken.push_back(run_.series[member].points_before(from_row));
  for (std::size_t row = from_row; row < run_.rows.size(); ++row) {
    double total = 0;
    std::size_t known = 0;
    std::size_t fresh = 0;
    for (std::size_t index = 0; index < taken.size(); ++index) {
      const Series& part = run_.series[choice.members[index]];
      if (taken[index] < part.size() && part.row(taken[index]) == row) {
        ++taken[index];
        ++fresh;
      }
      if (taken[index] == 0) continue;
      total += part.values()[taken[index] - 1];
      ++known;
    }
    if (fresh == 0 || known < taken.size()) continue;
    if (fresh < known && !sum.empty() && order(run_.rows[sum.last_row()], run_.rows[row]) == 0) {
      sum.truncate(sum.size() - 1);
    }
    sum.append(row, total);
  }
}

}  // namespace assay::runlog
