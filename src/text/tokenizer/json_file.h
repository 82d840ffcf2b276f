// Reads tokenizer.json in one pass. Its two large members go straight into flat arrays: as a JSON tree they would take
// ten times the memory, and quadratic time.
#pragma once

#include <cstdint>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "base/json.h"
#include "text/tokenizer/vocabulary.h"

namespace assay {

struct TokenizerFile {
  struct MergeSizes {
    std::uint32_t left;
    std::uint32_t right;
  };

  Json tree;  // With model.vocab and model.merges left empty.
  Vocabulary vocabulary;
  std::string merge_text;  // The two sides of every merge, end to end.
  std::vector<MergeSizes> merge_sizes;
};

// Throws a `Refusal` for a file that is not JSON, or whose vocabulary or merges have the wrong shape.
TokenizerFile read_tokenizer_file(const std::filesystem::path& path);

// The library's message without its error number.
std::string_view json_error_text(const Json::exception& error);

}  // namespace assay
