// The frequencies of rotary position embeddings. They have the same bits on every platform, and are rounded to F32 at
// each step where transformers rounds, since a long context multiplies any difference.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "model/builder.h"

namespace assay {

// `usual_theta` is for a family whose older checkpoints leave theta out. Using it leaves a notice.
std::vector<float> read_rope_frequencies(Builder& builder, std::size_t head_width, std::optional<float> usual_theta);

}  // namespace assay
