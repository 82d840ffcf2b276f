// A GGUF file does not hold its pre-tokenizer, only a name for it. This is what each known name stands for.
#pragma once

#include <string_view>

#include "text/tokenizer/pre_tokenizer.h"

namespace assay {

struct GgufWordRules {
  PreTokenizer pre_tokenizer;
  bool whole_words = false;
  bool adds_bos = false;  // Unless the file says.
};

// Any other name is a `Refusal`: a guess would give wrong tokens, and nobody would notice.
GgufWordRules gguf_word_rules(std::string_view name);

}  // namespace assay
