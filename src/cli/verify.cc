#include "base/error.h"
#include "cli/commands.h"

namespace assay {

int verify(const VerifyOptions&) { throw InputError("`assay verify` is not built yet."); }

}  // namespace assay
