// Qwen2, with Qwen2.5, and Qwen3.
#include "model/common_settings.h"
#include "model/families/families.h"
#include "model/rotary_decoder.h"

namespace assay {
namespace {

// Published checkpoints give a window's size, and switch it off.
RotaryDecoder with_window(Settings& settings, RotaryDecoder decoder) {
  const Name window{"sliding_window"}, in_use{"use_sliding_window"};
  if (settings.is_null(window) || !(settings.has(window) || settings.has(in_use)) || !settings.flag(in_use)) {
    return decoder;
  }
  decoder.window = settings.size(window, kMostTokens);
  if (!settings.has({"layer_types"}))
    decoder.first_windowed_layer = settings.size({"max_window_layers"}, kMostLayers, 0);
  return decoder;
}

}  // namespace

Model build_qwen2(Builder& builder) {
  // Early converters wrote this key, though it has no meaning for Qwen.
  builder.settings().ignore({.gguf = "use_parallel_residual"});
  return build_rotary_decoder(builder, with_window(builder.settings(), {.qkv_bias = Bias::required}));
}

Model build_qwen3(Builder& builder) {
  const Bias bias = read_bias(builder.settings(), {"attention_bias"});
  return build_rotary_decoder(
      builder, with_window(builder.settings(), {.qkv_bias = bias, .output_bias = bias, .head_norms = true}));
}

}  // namespace assay
