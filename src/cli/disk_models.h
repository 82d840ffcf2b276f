// What the dashboard lists of the disk.
#pragma once

#include <string>
#include <vector>

#include "telemetry/status.h"

namespace assay {

// `served` if it is a path, then the cached models, each with its newest verdict in the vault in `vault_folder`. It
// uses no network, and leaves out what cannot be read.
std::vector<DiskModel> disk_models(const std::string& served, const std::string& vault_folder);

}  // namespace assay
