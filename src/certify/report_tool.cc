// Prints the report of a made-up certificate, for the Python tests and for a look in a browser:
//   report_tool text|json|html pass|equal|fail|nan|partial|empty LAYERS [NAME]
#include <iostream>
#include <limits>

#include "certify/report.h"
#include "certify/report_example.h"

namespace assay {
namespace {

Certificate example(std::string_view kind, std::size_t layers) {
  Certificate certificate = example_certificate(layers);
  const std::size_t guilty = layers * 2 / 5;
  const auto spoil_from_guilty = [&](double error) {
    fail_tap(certificate, {guilty, "attention"}, error);
    fail_tap(certificate, {guilty, "output"}, error / 5);
    for (Drift& drift : certificate.drift) drift.error += drift.name.layer >= guilty ? error / 5 : 0;
  };
  if (kind == "fail") spoil_from_guilty(0.6);
  if (kind == "nan") {
    spoil_from_guilty(std::numeric_limits<double>::quiet_NaN());
    fail_tap(certificate, {std::nullopt, "logits"}, std::numeric_limits<double>::infinity());
  }
  if (kind == "equal") {
    for (TapResult& tap : certificate.taps) tap = {tap.name, 64, true, 0, 0, 1, 1, {0, 0, 0}, tap.statistics};
    for (Drift& drift : certificate.drift) drift.error = 0;
    certificate.reference.computed_by = "assay";
    certificate.verdict = Verdict::self_consistent;
  }
  if (kind == "partial" || kind == "empty") {
    const auto lacking = [&](const TapResult& tap) { return kind == "empty" || tap.name.tap.size() == 1; };
    for (const TapResult& tap : certificate.taps) {
      if (lacking(tap)) certificate.unreferenced.push_back(tap.name);
    }
    certificate.compared -= 64 * std::erase_if(certificate.taps, lacking);
    certificate.drift = {certificate.drift.back()};
  }
  if (kind == "empty") {
    certificate.drift.clear();
    certificate.head = certificate.free_running = std::nullopt;
    certificate.verdict = Verdict::failed;
  }
  return certificate;
}

}  // namespace
}  // namespace assay

int main(int count, char** arguments) {
  if (count < 4) return 2;
  const std::string_view form = arguments[1];
  assay::Certificate certificate = assay::example(arguments[2], std::stoul(arguments[3]));
  if (count > 4) assay::name_everything(certificate, arguments[4]);
  if (form == "text") std::cout << assay::report_text(certificate, false);
  if (form == "json") std::cout << assay::report_json(certificate);
  if (form == "html") std::cout << assay::report_html(certificate);
}
