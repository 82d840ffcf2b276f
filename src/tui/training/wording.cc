#include "tui/training/wording.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "tui/widgets/figures.h"

namespace assay::tui {
namespace {

Gauge count_gauge(std::string label, std::optional<std::int64_t> done, std::optional<std::int64_t> total) {
  if (!done) return {std::move(label), total ? fmt::format("{} of {}", kUnknown, show_count(*total)) : "", {}};
  if (!total) return {std::move(label), show_count(*done), {}};
  return {std::move(label), show_count(*done) + " of " + show_count(*total),
          share_of(static_cast<double>(*done), static_cast<double>(*total))};
}

// Some logs count epochs from 0 and some from 1, so the gauge counts those that are done.
Gauge epoch_gauge(const WatchedLog& log) {
  const runlog::Summary& summary = log.summary();
  const std::optional<double> total = summary.facts.total_epochs;
  const std::string of_total = total ? " of " + show_value(*total, 7) : "";
  if (summary.epoch && (log.run().counting.fractional_epochs || !summary.epochs_done)) {
    return {"Epoch", show_value(*summary.epoch) + of_total, share_of(*summary.epoch, total.value_or(0))};
  }
  if (!summary.epochs_done) return {"Epoch", total ? kUnknown + of_total : "", {}};
  return {"Epoch", show_count(*summary.epochs_done) + of_total + " done",
          share_of(static_cast<double>(*summary.epochs_done), total.value_or(0))};
}

}  // namespace

std::string show_value(double value, int digits) {
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value > 0 ? "inf" : "-inf";
  if (value == 0) return "0";
  const double size = std::abs(value);
  if (size >= 1e-3 && size < 1e7) {
    const bool is_whole = size >= std::pow(10, digits - 1);
    return is_whole ? fmt::format("{:.0f}", value) : fmt::format("{:.{}g}", value, digits);
  }
  const std::string text = fmt::format("{:.{}e}", value, std::max(digits - 2, 2));
  const std::size_t letter = text.find('e');
  std::string mantissa = text.substr(0, text.find_last_not_of('0', letter - 1) + 1);
  if (mantissa.ends_with('.')) mantissa.pop_back();
  return fmt::format("{}e{}", mantissa, std::stoi(text.substr(letter + 1)));
}

std::string show_count(std::int64_t count) { return fmt::format("{}", fmt::group_digits(count)); }

std::string counted(std::size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", fmt::group_digits(count), noun, count == 1 ? "" : "s");
}

std::string show_duration(std::optional<double> seconds) {
  if (!seconds) return {};
  return *seconds >= 0 && *seconds < 59.5 ? fmt::format("{:.0f} s", *seconds) : show_seconds(std::round(*seconds));
}

std::string_view name_of(runlog::Trend trend) {
  switch (trend) {
    case runlog::Trend::kFalling:
      return "falling";
    case runlog::Trend::kFlat:
      return "flat";
    case runlog::Trend::kRising:
      return "rising";
    case runlog::Trend::kUnknown:
      break;
  }
  return {};
}

std::string place_of(const runlog::Row& row) {
  if (const auto step = row.step()) return "step " + show_count(*step);
  if (const auto epoch = row.epoch()) return "epoch " + show_value(*epoch);
  return {};
}

std::string parts_of(const std::optional<runlog::Reading>& reading) {
  return reading && !reading->parts.empty() ? fmt::format("sum of {}", fmt::join(reading->parts, " + ")) : "";
}

std::vector<Gauge> gauges_of(const WatchedLog& log) {
  const runlog::Summary& summary = log.summary();
  const runlog::Facts& facts = summary.facts;
  std::vector<Gauge> gauges{epoch_gauge(log)};
  if (facts.batch) gauges.push_back(count_gauge("Batch", facts.batch, facts.total_batches));
  if (summary.step || !facts.batch) gauges.push_back(count_gauge("Step", summary.step, facts.total_steps));
  return gauges;
}

std::vector<Detail> details_of(const runlog::Summary& summary) {
  const runlog::Facts& facts = summary.facts;
  std::string rows = show_count(static_cast<std::int64_t>(summary.rows));
  if (summary.evaluations > 0) rows += ", " + counted(summary.evaluations, "evaluation");
  return {{"Model", facts.model.value_or("")},
          {"Optimiser", facts.optimizer.value_or("")},
          {"Batch size", facts.batch_size ? show_count(*facts.batch_size) : ""},
          {"Format", summary.format == runlog::Format::kUnknown ? "" : std::string(name_of(summary.format))},
          {"Rows", rows}};
}

std::vector<std::string> short_names(Logs logs) {
  std::vector<std::vector<std::string>> paths;
  for (const WatchedLog& log : logs) {
    std::vector<std::string>& parts = paths.emplace_back();
    for (const auto& part : std::filesystem::path(log.name())) {
      if (!part.empty()) parts.push_back(part.string());
    }
  }
  // A folder can be a run, and hold others. It keeps its own name.
  const auto all_share = [&](auto part_of, std::size_t least) {
    const auto shares = [&](const auto& parts) { return parts.size() >= least && part_of(parts) == part_of(paths[0]); };
    return std::ranges::all_of(paths, shares) &&
           std::ranges::any_of(paths, [](const auto& parts) { return parts.size() > 1; });
  };
  std::string folder;
  while (all_share([](const auto& parts) { return parts.front(); }, 1)) {
    folder = paths[0].front();
    for (auto& parts : paths) parts.erase(parts.begin());
  }
  while (all_share([](const auto& parts) { return parts.back(); }, 2)) {
    for (auto& parts : paths) parts.pop_back();
  }
  std::vector<std::string> names;
  for (const auto& parts : paths) {
    std::filesystem::path joined;
    for (const std::string& part : parts) joined /= part;
    names.push_back(parts.empty() ? folder : joined.string());
  }
  return names;
}

}  // namespace assay::tui
