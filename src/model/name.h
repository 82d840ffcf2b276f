#pragma once

#include <string>

namespace assay {

// The two ways in which a model is published: config.json with safetensors, or one GGUF file.
enum class Dialect { transformers, gguf };

// What a setting or a tensor is called in each dialect. A dialect that has no such thing has an empty name.
// GGUF settings leave out their architecture ("block_count"); nested JSON keys are joined ("rope_scaling.factor").
struct Name {
  std::string transformers;
  std::string gguf;

  const std::string& in(Dialect dialect) const { return dialect == Dialect::gguf ? gguf : transformers; }

  Name operator+(const Name& rest) const { return {transformers + rest.transformers, gguf + rest.gguf}; }
};

}  // namespace assay
