// The state of a run in a few values, for people and scripts. It is a pure function of the run and of how its log has
// been growing. An absent value is one that the log does not give; a loss that is NaN is present, and NaN.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/json.h"
#include "runlog/run.h"

namespace assay::runlog {

// What a follower has seen of the log from outside.
struct Activity {
  double quiet_seconds = 0;                   // Since the log last grew.
  std::optional<double> arrival_seconds;      // The longest recent wait between arrivals of rows.
  std::optional<double> progress_per_second;  // Of `Summary::progress`.
  bool closed = false;                        // A pipe has ended.
};

enum class Trend { kUnknown, kFalling, kFlat, kRising };

// A metric's last value, and which way its last points go.
struct Reading {
  double value = 0;
  Trend trend = Trend::kUnknown;
  std::vector<std::string> parts;  // Not empty when the value is the sum of these.
};

struct Best {
  double value = 0;
  Row where;
};

struct Summary {
  Format format = Format::kUnknown;
  Status status = Status::kIdle;
  std::size_t rows = 0;
  std::size_t evaluations = 0;
  std::optional<std::int64_t> step;
  std::optional<double> epoch;  // As the log writes it.
  std::optional<std::int64_t> epochs_done;
  std::optional<double> progress;  // From 0 to 1, by steps or else by epochs.
  std::optional<Reading> loss;
  std::optional<Reading> val_loss;
  std::optional<Reading> accuracy;
  std::optional<Reading> val_accuracy;
  std::optional<Reading> learning_rate;
  std::optional<Best> best_val_loss;
  std::optional<double> elapsed_seconds;
  std::optional<double> eta_seconds;
  double quiet_seconds = 0;
  std::optional<double> patience_seconds;  // A longer quiet is a stall. Absent while the log's pace is unknown.
  Facts facts;                             // Totals, model, optimiser, batch size, tokens a second.
  Skipped skipped;
  std::vector<std::string> warnings;  // Sentences.
};

// Takes one pass over the losses.
Summary summarize(const Run& run, const Activity& activity);

// The status of a run that has not changed since `summary` was made of it, without that pass.
Status status_after(const Summary& summary, const Activity& activity);

// One object, with null for the unknown. JSON has no number for "NaN", "Infinity" and "-Infinity", so they are strings.
Json to_json(const Summary& summary);

}  // namespace assay::runlog
