// Runs another program to its end, with no shell between.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace assay {

struct ProcessResult {
  std::optional<std::string> failure;  // A predicate, such as "exited with status 3". None for status 0.
  std::string output;                  // Its standard output.
};

// `arguments[0]` is looked up in PATH unless it has a slash. The program reads `input`, and shares this process's
// environment and standard error. One that cannot be started is a `failure` too.
ProcessResult run_process(std::span<const std::string> arguments, std::string_view input = {});

}  // namespace assay
