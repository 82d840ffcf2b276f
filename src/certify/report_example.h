// Made-up certificates for the tests of the reports.
#pragma once

#include <algorithm>
#include <cmath>
#include <random>
#include <string>

#include "certify/certificate.h"

namespace assay {

// A pass, in which only the embedding is bit-equal.
inline Certificate example_certificate(std::size_t layers) {
  Certificate certificate{
      .model = "example/model-135M",
      .weight_format = "q8_0",
      .kv_type = "f16",
      .backend = "cpu (avx2, 4 threads)",
      .fingerprint = "5d1c0e7a94b3f2688c41d07be2a9f315",
      .reference = {"example/source",
                    "llama",
                    {layers, 576, 512, 192, 49152},
                    "bf16",
                    "f32",
                    false,
                    "transformers",
                    "5.0",
                    "77aa"},
      .reference_path = "traces/source.safetensors",
      .texts = {{"tokens", "prose"}, {"tokens", "chat"}, {"template", "chat"}},
      .head = LogitAgreement{2e-4, 3e-3, 1},
      .free_running = LogitAgreement{4e-3, 5e-2, 0.9996},
      .verdict = Verdict::certified,
      .seconds = 12.5,
  };
  std::mt19937 random(1);
  const auto add = [&](const TapName& name, double typical) {
    const double error = typical * (0.3 + static_cast<double>(random() % 100) / 70);
    certificate.taps.push_back({name, 64, error == 0, error, 3 * error, 1 - error * error, 1 + error / 9,
                                Tolerance{0.04, 0.2, 0.02}, TapStatistics{1.5, -31.25, 412, "9f3c2a71d04e88b6"}});
    certificate.compared += 64;
  };
  add({std::nullopt, "embedding"}, 0);
  certificate.drift.push_back({{std::nullopt, "embedding"}, 0});
  for (std::size_t layer = 0; layer < layers; ++layer) {
    for (const std::string_view tap : kLayerTaps) add({layer, std::string(tap)}, tap == "mlp" ? 0.02 : 0.007);
    certificate.drift.push_back({{layer, "output"}, 0.004 * std::sqrt(layer + 1)});
  }
  add({std::nullopt, "logits"}, 0.005);
  return certificate;
}

inline TapResult& tap_of(Certificate& certificate, const TapName& name) {
  return *std::ranges::find(certificate.taps, name, &TapResult::name);
}

// Call it in the model's order.
inline void fail_tap(Certificate& certificate, const TapName& name, double error) {
  TapResult& result = tap_of(certificate, name);
  result.bit_equal = false;
  result.error = result.worst_error = error;
  result.fault = Fault{name, "prose", 17, "the error is past its limit"};
  if (!certificate.first_failure) certificate.first_failure = result.fault;
  certificate.verdict = Verdict::failed;
}

// Puts `text` in every place that a user's files or flags can reach, and fails the template.
inline void name_everything(Certificate& certificate, const std::string& text) {
  TraceContext& reference = certificate.reference;
  for (std::string* name : {&certificate.model, &certificate.weight_format, &certificate.kv_type, &certificate.backend,
                            &certificate.fingerprint, &certificate.reference_path, &reference.model, &reference.family,
                            &reference.weight_format, &reference.computed_by, &reference.version}) {
    *name = text;
  }
  certificate.notes = {text};
  certificate.first_failure = Fault{{std::nullopt, "template"}, text, 5, text};
  certificate.texts.push_back({"template", text, certificate.first_failure});
  certificate.verdict = Verdict::failed;
  for (TapResult& result : certificate.taps) {
    if (result.fault) result.fault->probe = result.fault->reason = text;
  }
}

}  // namespace assay
