// Why a tokenizer cannot be loaded. The parts do not know which file they came from, so they throw a clause, and the
// loader makes it a sentence with the path.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "base/error.h"

namespace assay {

class Refusal : public InputError {
 public:
  // A part that may be sound, but that Assay does not implement.
  static Refusal unknown(std::string_view kind, std::string_view name);

  // A file that contradicts itself. `subject` is quoted after `fault`.
  static Refusal damaged(std::string_view fault, std::string_view subject);

  InputError in_file(const std::filesystem::path& path) const;

 private:
  using InputError::InputError;
};

}  // namespace assay
