#pragma once

#include <string>
#include <utility>
#include <vector>

namespace assay {

// The keys of a TOML file, each with its value as the command line would give it; an inline table becomes JSON.
// Throws `InputError`, with the line of a syntax error.
std::vector<std::pair<std::string, std::string>> read_config_file(const std::string& path);

}  // namespace assay
