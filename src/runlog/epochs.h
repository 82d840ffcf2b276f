// How many epochs are done. Logs count them from 0, from 1 or in fractions, and write them as they end or as they go.
#pragma once

#include <cstdint>

#include "runlog/run.h"

namespace assay::runlog {

// `epoch` is the last that the log names. It counts only when the log shows its end, or when training `has_ended`.
std::int64_t epochs_done(const Run& run, double epoch, bool has_ended);

}  // namespace assay::runlog
