// For tests: a tokenizer whose ids can be read by eye. Ids 0 to 255 are the bytes, and two special tokens follow.
// It has no merges and no BOS.
#pragma once

#include <fmt/format.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>

#include "base/error.h"
#include "text/tokenizer.h"
#include "text/tokenizer/spelling.h"

namespace assay {

inline constexpr Token kTestStartToken = 256;  // <|im_start|>
inline constexpr Token kTestEndToken = 257;    // <|im_end|>, the end token
inline constexpr int kTestVocabularySize = 258;

// Loads a tokenizer from the content of its two files.
inline Tokenizer tokenizer_from_text(std::string_view tokenizer_json, std::string_view config_json = "{}") {
  struct Folder {
    std::string path = (std::filesystem::temp_directory_path() / "assay-tokenizer-XXXXXX").string();
    Folder() { ensure(mkdtemp(path.data()) != nullptr, "a temporary folder can be made"); }
    ~Folder() { std::filesystem::remove_all(path); }
  } const folder;
  std::ofstream(folder.path + "/tokenizer.json") << tokenizer_json;
  std::ofstream(folder.path + "/tokenizer_config.json") << config_json;
  return Tokenizer::from_folder(folder.path);
}

inline std::string test_tokenizer_json() {
  std::string vocabulary;
  for (int byte = 0; byte < 256; ++byte) {
    vocabulary += fmt::format(R"({}"\u{:04x}": {})", byte == 0 ? "" : ",", int{byte_level_letter(byte)}, byte);
  }
  return R"({
    "added_tokens": [{"id": 256, "content": "<|im_start|>", "special": true},
                     {"id": 257, "content": "<|im_end|>", "special": true}],
    "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
    "decoder": {"type": "ByteLevel"},
    "model": {"type": "BPE", "merges": [], "vocab": {)" +
         vocabulary + "}}}";
}

inline Tokenizer test_tokenizer() {
  return tokenizer_from_text(test_tokenizer_json(), R"({"eos_token": "<|im_end|>"})");
}

}  // namespace assay
