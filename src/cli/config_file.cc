#include "cli/config_file.h"

#include <toml++/toml.h>

#include <sstream>

#include "base/error.h"
#include "base/file.h"

namespace assay {

std::vector<std::pair<std::string, std::string>> read_config_file(const std::string& path) {
  toml::table table;
  try {
    table = toml::parse(MappedFile(path).text());
  } catch (const toml::parse_error& error) {
    throw InputError("{} is not valid TOML at line {} ({}); text needs quotes, and single ones if it has a backslash.",
                     path, error.source().begin.line, error.description());
  }
  std::vector<std::pair<std::string, std::string>> settings;
  for (const auto& [key, value] : table) {
    if (value.is_array() || (value.is_table() && !value.as_table()->is_inline())) {
      throw InputError("{} in {} is a list or a section; write lines such as port = 8080, outside any section.",
                       key.str(), path);
    }
    std::ostringstream json;
    json << toml::json_formatter(value);
    settings.emplace_back(key.str(), value.value_or(json.str()));
  }
  return settings;
}

}  // namespace assay
