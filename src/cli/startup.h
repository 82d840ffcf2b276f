// Wires a model's files to a back end and an engine, and logs each value that it chooses with the reason.
// Everything that can be refused is checked before the weights are packed.
#pragma once

#include <memory>

#include "certify/fingerprint.h"
#include "cli/commands.h"
#include "cli/model_files.h"
#include "program/backend.h"
#include "program/taps.h"
#include "server/server.h"

namespace assay {

struct RunningModel {
  std::unique_ptr<Backend> backend;
  EngineOptions limits;
  std::size_t weight_bytes;
  Fingerprint fingerprint;
};

// Downloads the model if need be.
ModelFiles open_model(const ModelOptions& options);

RunningModel start_backend(const ModelFiles& files, const Model& model, const ModelOptions& options, Taps taps = {});

enum class TemplateUse { optional, required };

// Both of those, and the rest that answering takes.
ServedModel start_engine(const ModelOptions& options, const AnswerOptions& answers, TemplateUse template_use);

}  // namespace assay
