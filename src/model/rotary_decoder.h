// The decoder that Llama and its relatives share: RMS norms before attention and before a gated MLP, rotary positions
// and grouped KV heads.
#pragma once

#include <cstddef>
#include <optional>

#include "model/builder.h"

namespace assay {

// How the families differ.
struct RotaryDecoder {
  Bias qkv_bias = Bias::none;
  Bias output_bias = Bias::none;
  Bias mlp_bias = Bias::none;
  bool head_norms = false;         // An RMS norm on each head of Q and K, before the rotation.
  bool interleaved_pairs = false;  // The rows of Q and K are stored so that neighbours turn together.
  std::optional<float> usual_theta;
  std::size_t window = 0;
  std::size_t first_windowed_layer = 0;
};

Model build_rotary_decoder(Builder& builder, const RotaryDecoder& decoder);

}  // namespace assay
