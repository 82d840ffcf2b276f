// The signs that a run is going wrong, as sentences.
#pragma once

#include <string>
#include <vector>

#include "runlog/run.h"

namespace assay::runlog {

// A loss that is NaN or infinite, the largest spike of the training loss, a validation loss that keeps rising, and then
// the run's doubts.
std::vector<std::string> warnings_of(const Run& run);

}  // namespace assay::runlog
