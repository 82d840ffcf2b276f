// What `assay doctor` prints. The text is made from the JSON, so that the two cannot disagree. In the JSON, what could
// not be read is null, and a limit that is not set is "none".
#pragma once

#include <string>

#include "backend/audit.h"
#include "base/json.h"

namespace assay {

Json audit_json(const Audit& audit);

std::string doctor_text(const Json& report);

}  // namespace assay
