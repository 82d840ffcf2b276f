#include "base/error.h"
#include "cli/commands.h"

namespace assay {

int certify(const CertifyOptions&) { throw InputError("`assay certify` is not built yet."); }

}  // namespace assay
