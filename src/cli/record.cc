#include "base/error.h"
#include "cli/commands.h"

namespace assay {

int record(const RecordOptions&) { throw InputError("`assay record` is not built yet."); }

}  // namespace assay
