#pragma once

#include <cstdint>

namespace assay {

// An index into a model's vocabulary.
using Token = std::int32_t;

}  // namespace assay
