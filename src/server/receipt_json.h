// A receipt as JSON, which docs/receipts.md describes. It survives any tool that reads numbers as doubles or reorders
// keys, and every version that was ever written must stay readable.
#pragma once

#include <string>

#include "certify/receipt.h"
#include "server/field.h"

namespace assay {

std::string receipt_json(const Receipt& receipt);

// Throws `FieldError` for a malformed receipt, and a plain `InputError` for one from a newer release. Whether the
// receipt is true is left to `verify_receipt`.
Receipt read_receipt(const Field& field);

}  // namespace assay
