// A model as `record` and `certify` hold it: its Program, its tokenizer and its template, with no engine.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "certify/certifier.h"
#include "cli/startup.h"

namespace assay {

class ProbedModel {
 public:
  // Downloads the model if need be. `template_file` may be empty.
  ProbedModel(ModelOptions options, const std::string& template_file);

  const ModelFiles& files() const { return files_; }
  const TemplateSource& template_source() const { return template_source_; }

  // What a trace of the model, loaded with the options, would say of it.
  const TraceContext& context() const { return context_; }

  // Writes a trace of the model with its weights in `quant`, or as they are stored.
  void record(Recorder recorder, std::optional<DataType> quant, const ProbeOptions& probing,
              const std::filesystem::path& path) const;

  struct Trial {
    Certificate certificate;
    Fingerprint fingerprint;
  };
  Trial certify(const Trace& reference) const;

 private:
  RunningModel start(const Model& model, ModelOptions options, Pass& pass) const;
  const ChatTemplate* chat_template() const { return chat_template_ ? &*chat_template_ : nullptr; }

  ModelOptions options_;
  ModelFiles files_;
  Model model_;
  Tokenizer tokenizer_;
  TemplateSource template_source_;
  bool has_own_template_;
  std::optional<ChatTemplate> chat_template_;
  TraceContext context_;
};

}  // namespace assay
