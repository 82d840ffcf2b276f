#include "base/error.h"
#include "cli/commands.h"

namespace assay {

int doctor(const DoctorOptions&) { throw InputError("`assay doctor` is not built yet."); }

}  // namespace assay
