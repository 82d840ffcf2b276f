#pragma once

#include "model/model.h"

namespace assay {

// Has the float matrices read as `type`, and leaves a notice about those that cannot be. A position table stays as it
// is. The head, and so a tied embedding, takes q8_0 in place of q4_0: four bits there cost much accuracy.
void quantize(Model& model, DataType type);

}  // namespace assay
