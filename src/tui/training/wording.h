// A run's figures in words, the same on the screen, in the summary and in the picture. What the log does not say is
// empty here.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runlog/summary.h"
#include "tui/training/watchlist.h"

namespace assay::tui {

// "1.5999", "0.064636", "2.5e-5", "NaN", "-inf".
std::string show_value(double value, int digits = 5);

// "6,750".
std::string show_count(std::int64_t count);

// "1 row", "689 rows".
std::string counted(std::size_t count, std::string_view noun);

// "42 s", "3m 05s", "2h 05m".
std::string show_duration(std::optional<double> seconds);

// "falling", "flat" or "rising".
std::string_view name_of(runlog::Trend trend);

// "step 6,500", or else "epoch 9".
std::string place_of(const runlog::Row& row);

// "sum of box_loss + cls_loss".
std::string parts_of(const std::optional<runlog::Reading>& reading);

struct Gauge {
  std::string label;
  std::string text;  // "2.5 of 3"
  std::optional<double> share;
};

// The epoch, and the step or the batch or both.
std::vector<Gauge> gauges_of(const WatchedLog& log);

struct Detail {
  std::string label;
  std::string text;
};

// The model, the optimiser and so on.
std::vector<Detail> details_of(const runlog::Summary& summary);

// The logs' names, less the folders and the file name that all of them share.
std::vector<std::string> short_names(Logs logs);

}  // namespace assay::tui
