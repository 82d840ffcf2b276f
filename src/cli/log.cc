#include "cli/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include "base/display.h"

namespace assay {
namespace {

void write(spdlog::level::level_enum level, std::string_view message) {
  static spdlog::logger logger = [] {
    spdlog::logger made("assay", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    made.set_pattern("%H:%M:%S %-7l %v");
    return made;
  }();
  logger.log(level, without_controls(message));
}

}  // namespace

void log_info(std::string_view message) { write(spdlog::level::info, message); }

void log_warning(std::string_view message) { write(spdlog::level::warn, message); }

}  // namespace assay
