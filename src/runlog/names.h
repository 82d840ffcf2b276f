// What a key, a column or a tag means. Writers spell the same thing in many ways, and all of them are here.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "runlog/run.h"

namespace assay::runlog {

enum class Field {
  kMetric,
  kIgnored,
  kStep,
  kEpoch,
  kElapsed,
  kDuration,  // Of this row alone.
  kTimestamp,
  kTime,  // Which of the three it is depends on the writer.
  kRemaining,
  kRunTime,     // Only a Trainer's closing row has it.
  kThroughput,  // LLaMA-Factory's counts tokens.
  kTokensPerSecond,
  kBatch,
  // The rest describe the run.
  kTotalSteps,
  kTotalEpochs,
  kTotalBatches,
  kBatchSize,
  kModel,
  kOptimizer,
  kStatus,
};

struct Meaning {
  Field field = Field::kMetric;
  std::string key;  // The name's words in lower case, joined by "_".
  std::optional<Role> role;
  // For a part of a loss, such as "train/box_loss": its name without the words that say where or how often.
  std::string part;
  int rank = 0;  // Among the names of one thing, the lowest wins.

  bool is_place() const { return field == Field::kStep || field == Field::kEpoch; }
  bool is_fact() const { return field >= Field::kTotalSteps; }
};

Meaning meaning_of(std::string_view name);

// What a row's `status` says, if it is one of the usual words.
std::optional<Status> status_named(std::string_view word);

}  // namespace assay::runlog
