// What `serve` asks of the vault. It never makes one.
#pragma once

#include "cli/commands.h"
#include "cli/startup.h"

namespace assay {

// The lookup logs the verdict, and only warns of a vault that cannot be read. With --require-certified, such a vault is
// an `InputError` here, before any download, and the lookup throws a failed check for any verdict but `certified`.
VerdictLookup vault_gate(const ServeOptions& options);

}  // namespace assay
