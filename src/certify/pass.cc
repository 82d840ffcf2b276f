#include "certify/pass.h"

#include <algorithm>
#include <numeric>

namespace assay {
namespace {

// A layer's input is a stream. The MLP's is that plus `attention`, and it is compared only where a trace has both.
bool feeds_a_block(const TapPoint& point) { return point.is_stream() || point.name.tap == "attention"; }

}  // namespace

Pass::Pass(const Program& program, std::span<const Probe> probes, const Trace* reference)
    : points_(tap_points(program)), probes_(probes), reference_(reference) {}

Taps Pass::taps() {
  Taps taps{.visit = [this](ValueId id, std::span<float> rows) {
    show_rows(std::ranges::find(points_, id, &TapPoint::value) - points_.begin(), rows);
  }};
  for (const TapPoint& point : points_) {
    if (point.value) taps.list.push_back({*point.value, reference_ != nullptr && feeds_a_block(point)});
  }
  return taps;
}

std::size_t Pass::longest_probe() const {
  std::size_t longest = 0;
  for (const Probe& probe : probes_) longest = std::max(longest, probe.tokens.size());
  return longest;
}

void Pass::run(Backend& backend, const Capacity& capacity, Inputs inputs, std::vector<Observer*> observers) {
  inputs_ = inputs;
  observers_ = std::move(observers);
  std::vector<PageId> pages(pages_for(longest_probe()));
  std::iota(pages.begin(), pages.end(), 0);

  Batch batch;
  for (chunk_ = {}; chunk_.probe < probes_.size(); ++chunk_.probe) {
    const Probe& probe = probes_[chunk_.probe];
    for (std::size_t first = 0; first < probe.tokens.size(); first += capacity.rows) {
      const std::size_t rows = std::min(capacity.rows, probe.tokens.size() - first);
      chunk_.first_position = first;
      chunk_.chosen = {std::ranges::lower_bound(probe.chosen, first),
                       std::ranges::lower_bound(probe.chosen, first + rows)};
      batch.clear();
      batch.add_span(std::span(probe.tokens).subspan(first, rows), first, pages);
      for (const std::size_t position : chunk_.chosen) {
        batch.output_rows.push_back(static_cast<std::int32_t>(position - first));
      }
      backend.submit(batch);
      show_logits(backend, capacity.logit_rows);
      chunk_.first_row += rows;
      chunk_.first_chosen_row += chunk_.chosen.size();
    }
  }
}

std::span<const float> Pass::read_expected(const TapPoint& point, std::size_t first_row, std::size_t rows) {
  if (reference_ == nullptr || !reference_->has(point.name) || rows == 0) return {};
  expected_.resize(rows * point.width);
  reference_->read(point, first_row, expected_);
  return expected_;
}

void Pass::show_rows(std::size_t index, std::span<float> rows) {
  const TapPoint& point = points_[index];
  const std::size_t count = rows.size() / point.width;
  const std::size_t first_row = point.is_stream() ? chunk_.first_row : chunk_.first_chosen_row;
  const auto expected = read_expected(point, first_row, point.is_stream() ? count : chunk_.chosen.size());
  for (std::size_t i = 0, kept = 0; i < count; ++i) {
    const std::span<float> values = rows.subspan(i * point.width, point.width);
    Sighting sighting{index, {chunk_.probe, chunk_.first_position + i}, values};
    if (point.is_stream() || std::ranges::binary_search(chunk_.chosen, sighting.place.position)) {
      if (!expected.empty()) sighting.expected = expected.subspan(kept * point.width, point.width);
      sighting.row = first_row + kept++;
    }
    for (Observer* observer : observers_) observer->see(sighting);
    if (inputs_ == Inputs::fed && feeds_a_block(point)) std::ranges::copy(sighting.expected, values.begin());
  }
}

void Pass::show_logits(Backend& backend, std::size_t slice_rows) {
  const TapPoint& point = points_.back();
  for (std::size_t first = 0; first < chunk_.chosen.size(); first += slice_rows) {
    const std::size_t count = std::min(slice_rows, chunk_.chosen.size() - first);
    const std::span<const float> logits = backend.logits(first, count);
    for (std::size_t i = 0; i < count; ++i) {
      const std::size_t row = chunk_.first_chosen_row + first + i;
      const Sighting sighting{points_.size() - 1,
                              {chunk_.probe, chunk_.chosen[first + i]},
                              logits.subspan(i * point.width, point.width),
                              row,
                              read_expected(point, row, 1)};
      for (Observer* observer : observers_) observer->see(sighting);
    }
  }
}

}  // namespace assay
