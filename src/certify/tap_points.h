// The places at which a model is watched, by the names that traces and reports use.
#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "program/program.h"

namespace assay {

// In the order in which a fault reaches them. `q` and `k` are after any norm and RoPE, `attention` is after the output
// projection, and `output` is the residual stream after the layer.
inline constexpr std::array<std::string_view, 6> kLayerTaps{"q", "k", "v", "attention", "mlp", "output"};

struct TapName {
  std::optional<std::size_t> layer;  // From 0. None for `embedding` and `logits`.
  std::string tap;

  std::string text() const;  // Such as "layers.3.q" or "logits".
  bool operator==(const TapName&) const = default;
};

struct TapPoint {
  TapName name;
  std::size_t width;
  std::optional<ValueId> value;  // None for the logits, which come from the head.

  // Whether it is the input of the next layer, which a trace holds for every position and not just the chosen ones.
  bool is_stream() const { return name.tap == "embedding" || name.tap == "output"; }
};

// `embedding`, each layer's taps, then `logits`.
std::vector<TapPoint> tap_points(const Program& program);

// What must agree for two models' taps to be compared at all.
struct ModelShape {
  std::size_t layers = 0;
  std::size_t width = 0;
  std::size_t query_width = 0;
  std::size_t key_width = 0;
  std::size_t vocabulary = 0;

  std::string text() const;  // Such as "30 layers of 576, q 576, k 192, 49152 tokens". The vault stores it.
  bool operator==(const ModelShape&) const = default;
};

ModelShape shape_of(const Program& program);

}  // namespace assay
