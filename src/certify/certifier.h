// Recording a trace and certifying against one, on a back end that was made with the pass's taps.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "certify/certificate.h"
#include "certify/fingerprint.h"
#include "certify/pass.h"

namespace assay {

// What a context's `source` starts with when the model is a GGUF file, and not a checkpoint.
inline constexpr std::string_view kGgufSource = "gguf:";

// That of a trace which this release of Assay computes from `program`.
TraceContext context_of(const std::string& model, const Program& program, DataType kv_type, const std::string& source,
                        const std::string& release);

// `pass` runs the header's probes. Throws `InputError`, and writes nothing, when the model's values are not stable.
void record_trace(Pass& pass, Backend& backend, const Capacity& capacity, const TraceHeader& header,
                  const std::filesystem::path& path);

// Throws `InputError` unless `reference` is of a model of this shape, and its probes fit the context.
void check_comparable(const std::string& model, const Program& program, const Trace& reference);

// The model on trial.
struct Candidate {
  const Program& program;
  TraceContext context;
  Fingerprint fingerprint;
  Backend& backend;
  Capacity capacity;
  std::vector<TextCheck> texts;
};

// `pass` runs the reference's probes. Leaves `seconds` to the caller. Throws `InputError` when the first thing wrong is
// a NaN or an infinity in the reference alone.
Certificate certify_against(const Trace& reference, Pass& pass, const Candidate& candidate);

// False for a failure that may be due to taps which the trace lacks, and so says nothing of the model.
bool is_conclusive(const Certificate& certificate);

}  // namespace assay
