#include "base/error.h"

namespace assay {

Bug::Bug(std::string_view broken, std::source_location where)
    : std::logic_error(fmt::format("internal error at {}:{}: {}", where.file_name(), where.line(), broken)) {}

}  // namespace assay
