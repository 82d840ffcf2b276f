// What the engine tells of its work. The metrics and the dashboard read these events, and never reach into the engine.
#pragma once

#include <functional>
#include <variant>

namespace assay {

struct StepRan {
  double seconds = 0;
};

using EngineEvent = std::variant<StepRan>;

// Called on the engine's thread, so it must be quick.
using EngineListener = std::function<void(const EngineEvent&)>;

}  // namespace assay
