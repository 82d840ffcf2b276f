// How far each tap of a correct model may be from a reference. docs/certification.md has the measurements behind it.
#pragma once

#include <span>
#include <vector>

#include "certify/certificate.h"

namespace assay {

// One for each point, with its block fed. `own` is the context that a recording of this run would have.
std::vector<Tolerance> tolerances(const Program& program, std::span<const TapPoint> points, const TraceContext& own,
                                  const TraceContext& reference, bool on_gpu);

}  // namespace assay
