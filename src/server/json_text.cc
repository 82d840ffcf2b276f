#include "server/json_text.h"

#include <fmt/format.h>

#include <cmath>
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "base/json.h"

namespace assay {

std::string json_string(std::string_view text) { return to_json_text(Json(text)); }

std::string json_float(float value) {
  if (!std::isfinite(value)) return "-9999.0";
  std::string text = fmt::format("{}", value);
  // Most clients read a double first, and rounding twice can land on the next float.
  if (static_cast<float>(std::strtod(text.c_str(), nullptr)) != value) text = fmt::format("{:.9g}", value);
  if (text.find_first_of(".e") == std::string::npos) text += ".0";
  return text;
}

void append_item(std::string& list, std::string_view item) {
  if (!list.empty()) list += ',';
  list += item;
}

}  // namespace assay
