#include "base/json.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/file.h"

namespace assay {

Json read_json_object(const std::filesystem::path& path) {
  Json value;
  try {
    value = Json::parse(MappedFile(path).text());
  } catch (const Json::exception& error) {
    const std::string_view what = error.what();
    throw InputError("{} is not valid JSON ({}); mend it or download it again.", path.string(),
                     what.substr(what.find("] ") + 2, 200));
  }
  if (!value.is_object()) {
    throw InputError("{} must hold a JSON object; mend it or download it again.", path.string());
  }
  return value;
}

std::string to_json_text(const Json& value) { return value.dump(-1, ' ', false, Json::error_handler_t::replace); }

}  // namespace assay
