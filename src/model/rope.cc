#include "model/rope.h"

#include <algorithm>
#include <numbers>

#include "program/portable_math.h"

namespace assay {
namespace {

// transformers 4 has these settings at the top or in `rope_scaling`, and version 5 in `rope_parameters`.
Name rope_key(Settings& settings, const std::string& key, const std::string& gguf = {}) {
  return settings.among({{"rope_scaling." + key, gguf}, {"rope_parameters." + key}, {key}});
}

float read_theta(Builder& builder, std::optional<float> usual_theta) {
  Settings& settings = builder.settings();
  const Name key =
      settings.among({{"rope_theta", "rope.freq_base"}, {"rope_parameters.rope_theta"}, {"rope_scaling.rope_theta"}});
  if (!settings.has(key) && usual_theta) {
    builder.notice(fmt::format("{} does not set {}, so Assay uses {}, as transformers does.", settings.source(),
                               key.in(settings.dialect()), *usual_theta));
    return *usual_theta;
  }
  const float theta = settings.positive(key);
  if (theta < 1) throw settings.refusal(key, "it must be at least 1");
  return theta;
}

std::vector<float> plain_frequencies(float theta, std::size_t head_width) {
  std::vector<float> frequencies(head_width / 2);
  for (std::size_t i = 0; i < frequencies.size(); ++i) {
    const float exponent = static_cast<float>(2 * i) / static_cast<float>(head_width);
    frequencies[i] = 1 / static_cast<float>(portable_exp(exponent * portable_log(theta)));
  }
  return frequencies;
}

// Slows the long waves by `factor`, keeps the short ones, and blends between.
void scale_as_llama3(Settings& settings, float factor, std::vector<float>& frequencies) {
  const Name high_key = rope_key(settings, "high_freq_factor");
  const float low = settings.positive(rope_key(settings, "low_freq_factor")), high = settings.positive(high_key);
  const auto context =
      static_cast<float>(settings.size(rope_key(settings, "original_max_position_embeddings"), kMostTokens));
  if (high <= low) throw settings.refusal(high_key, "it must be above low_freq_factor");
  for (float& frequency : frequencies) {
    // PyTorch divides a number by a tensor through the tensor's reciprocal.
    const float wavelength = 1 / frequency * (2 * std::numbers::pi_v<float>);
    if (wavelength > context / low) {
      frequency /= factor;
    } else if (wavelength >= context / high) {
      const float blend = (1 / wavelength * context - low) / (high - low);
      frequency = (1 - blend) * frequency / factor + blend * frequency;
    }
  }
}

void scale(Settings& settings, std::vector<float>& frequencies) {
  const Name type_key = settings.among({{"rope_scaling.rope_type", "rope.scaling.type"},
                                        {"rope_scaling.type"},
                                        {"rope_parameters.rope_type"},
                                        {"rope_parameters.type"}});
  const Name factor_key =
      settings.among({{"rope_scaling.factor", "rope.scaling.factor"}, {"rope_parameters.factor", "rope.scale_linear"}});
  if (!settings.has(type_key) && !settings.has(factor_key)) return;

  // In GGUF, a factor with no type is linear.
  const bool is_gguf = settings.dialect() == Dialect::gguf;
  const std::string type = is_gguf && !settings.has(type_key) ? "linear" : settings.text(type_key);
  if (type == "linear") {
    const float factor = settings.positive(factor_key);
    for (float& frequency : frequencies) frequency /= factor;
  } else if (type == "llama3" && !is_gguf) {
    scale_as_llama3(settings, settings.positive(factor_key), frequencies);
  } else if (type != (is_gguf ? "none" : "default")) {
    throw settings.refusal(type_key, "take a model with no RoPE scaling, or with linear or llama3");
  }
}

}  // namespace

std::vector<float> read_rope_frequencies(Builder& builder, std::size_t head_width, std::optional<float> usual_theta) {
  Settings& settings = builder.settings();
  constexpr std::string_view kWholeHeads = "take a model that rotates whole heads";
  settings.expect(rope_key(settings, "partial_rotary_factor"), 1.0, kWholeHeads);
  settings.expect({.gguf = "rope.dimension_count"}, static_cast<double>(head_width), kWholeHeads);
  settings.expect({"rope_interleaved"}, false, "take a model in transformers' own layout");
  for (const char* group : {"rope_scaling", "rope_parameters"}) {
    settings.expect({group}, Settings::Compound{}, "it must be an object or null");
  }
  settings.ignore({.gguf = "rope.scaling.original_context_length"});
  settings.ignore({.gguf = "rope.scaling.finetuned"});

  std::vector<float> frequencies = plain_frequencies(read_theta(builder, usual_theta), head_width);
  scale(settings, frequencies);
  settings.refuse_unread("rope_scaling.");
  settings.refuse_unread("rope_parameters.");

  // GGUF holds Llama 3's scaling as one divisor for each frequency.
  if (const Name key{.gguf = "rope_freqs.weight"}; builder.weights().has(key)) {
    const std::vector<float> divisors = builder.weights().vector(key, frequencies.size());
    for (std::size_t i = 0; i < frequencies.size(); ++i) frequencies[i] /= divisors[i];
  }
  builder.weights().ignore_ending(".rotary_emb.inv_freq");

  if (!std::ranges::all_of(frequencies, [](float frequency) { return frequency >= 0 && frequency <= 1024; })) {
    throw InputError("The RoPE scaling of {} gives frequencies outside 0 to 1024; take another copy of the model.",
                     settings.source());
  }
  return frequencies;
}

}  // namespace assay
