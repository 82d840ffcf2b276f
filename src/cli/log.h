// Messages for the operator, on standard error. Control characters in them never reach the terminal.
#pragma once

#include <string_view>

namespace assay {

void log_info(std::string_view message);
void log_warning(std::string_view message);

}  // namespace assay
