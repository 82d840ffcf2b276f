#include "base/error.h"
#include "cli/commands.h"

namespace assay {

int top(const TopOptions&) { throw InputError("`assay top` is not built yet."); }

}  // namespace assay
