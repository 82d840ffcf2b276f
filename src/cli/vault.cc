#include "base/error.h"
#include "cli/commands.h"

namespace assay {

int vault(const VaultOptions&) { throw InputError("`assay vault` is not built yet."); }

}  // namespace assay
