#include "certify/report.h"

#include <gtest/gtest.h>

#include <iterator>
#include <limits>
#include <sstream>

#include "certify/report_charts.h"
#include "certify/report_example.h"

namespace assay {
namespace {

using Words = std::vector<std::string>;

Words words_of(const std::string& text) {
  std::istringstream stream(text);
  return {std::istream_iterator<std::string>(stream), {}};
}

// The words of the line that starts with `first`.
Words line_of(const std::string& report, const std::string& first) {
  std::istringstream lines(report);
  for (std::string line; std::getline(lines, line);) {
    Words words = words_of(line);
    if (!words.empty() && words[0] == first) return words;
  }
  return {};
}

Words verdict_of(const Certificate& certificate) {
  const std::string report = report_text(certificate, false);
  return words_of(report.substr(report.rfind("Verdict:")));
}

TEST(Report, ARowTellsEqualFailedAndMissingTapsApartWithoutColour) {
  Certificate certificate = example_certificate(2);
  tap_of(certificate, {1, "q"}).bit_equal = true;
  tap_of(certificate, {1, "k"}).error = 0.00125001;
  std::erase_if(certificate.taps, [](const TapResult& result) { return result.name == TapName{1, "v"}; });
  fail_tap(certificate, {1, "attention"}, 0.5);
  fail_tap(certificate, {1, "mlp"}, -std::numeric_limits<double>::quiet_NaN());
  tap_of(certificate, {1, "output"}).error = 0.02;
  certificate.drift.back().error = 3;
  const std::string report = report_text(certificate, false);
  EXPECT_EQ(line_of(report, "layer"), words_of("layer q k v attention mlp output drift"));
  EXPECT_EQ(line_of(report, "1"), words_of("1 = 1.3e-03 - [5.0e-01] [NaN] 2.0e-02 3.0e+00 FAIL"));
  EXPECT_EQ(line_of(report, "0").back(), "4.0e-03");
}

TEST(Report, ColourAddsNothingButItsCodes) {
  Certificate certificate = example_certificate(2);
  fail_tap(certificate, {1, "k"}, 0.5);
  std::string report = report_text(certificate, true);
  EXPECT_NE(report, report_text(certificate, false));
  for (auto at = report.find('\x1b'); at != std::string::npos; at = report.find('\x1b')) {
    report.erase(at, report.find('m', at) + 1 - at);
  }
  EXPECT_EQ(report, report_text(certificate, false));
}

TEST(Report, EndsWithTheVerdictAndItsGrounds) {
  Certificate certificate = example_certificate(2);
  EXPECT_EQ(verdict_of(certificate), words_of("Verdict: certified 14 taps agree with the reference (1 bit-equal)."));
  fail_tap(certificate, {0, "k"}, 0.5);
  fail_tap(certificate, {1, "q"}, 0.9);
  EXPECT_EQ(verdict_of(certificate), words_of("Verdict: failed The first failure is in layer 0, tap k, position 17 of "
                                              "the probe \"prose\": the error is past its limit."));
  EXPECT_EQ(verdict_of({}), words_of("Verdict: failed Nothing was compared, so nothing is proved."));
}

TEST(Report, ASelfConsistentModelIsNeverCalledCertified) {
  Certificate certificate = example_certificate(2);
  certificate.verdict = Verdict::self_consistent;
  const std::string report = report_text(certificate, false);
  EXPECT_EQ(line_of(report, "Verdict:").back(), "self-consistent");
  EXPECT_EQ(report.find("certified"), std::string::npos);
}

TEST(Report, ShowsTheChecksOutsideTheLayers) {
  Certificate certificate = example_certificate(2);
  certificate.texts[2].fault = Fault{{std::nullopt, "template"}, "chat", 9, "it differs"};
  fail_tap(certificate, {std::nullopt, "logits"}, 0.5);
  const std::string report = report_text(certificate, false);
  EXPECT_EQ(line_of(report, "Tokens"), words_of("Tokens the same on 2 probes"));
  EXPECT_EQ(line_of(report, "Template"), words_of("Template FAIL: different on 1 of 1 probe"));
  EXPECT_EQ(line_of(report, "*"), words_of("* the template, byte 9 of the probe \"chat\": it differs"));
  EXPECT_EQ(line_of(report, "Embedding"), words_of("Embedding bit-equal"));
  EXPECT_EQ(line_of(report, "Logits"), words_of("Logits FAIL: error 5.0e-01"));
  EXPECT_EQ(line_of(report, "Head").back(), "100.0%");
  EXPECT_EQ(line_of(report, "Free-running"), words_of("Free-running mean KL 4.0e-03, worst KL 5.0e-02, top-1 99.9%"));
}

TEST(Report, GroupsTheTapsWithoutAReference) {
  Certificate certificate;
  for (const std::size_t layer : {0, 1, 2, 3, 7, 9, 10}) {
    certificate.unreferenced.push_back({layer, "q"});
    certificate.unreferenced.push_back({layer, "k"});
  }
  certificate.unreferenced.push_back({5, "mlp"});
  certificate.unreferenced.push_back({std::nullopt, "logits"});
  EXPECT_EQ(line_of(report_text(certificate, false), "No"),
            words_of("No reference q, k in layers 0-3, 7, 9-10; mlp in layer 5; logits"));
}

TEST(Report, TheShareOfToleranceIsThatOfTheWorstFigure) {
  TapResult result{.error = 0.01, .worst_error = 0.02, .scale = 1, .tolerance = {0.04, 0.2, 0}};
  EXPECT_DOUBLE_EQ(tolerance_used(result), 0.25);
  result.worst_error = 0.1;
  EXPECT_DOUBLE_EQ(tolerance_used(result), 0.5);
  result.scale = 0.75;
  result.tolerance.scale = 0.125;
  EXPECT_DOUBLE_EQ(tolerance_used(result), 2);
  result.error = std::numeric_limits<double>::quiet_NaN();
  EXPECT_TRUE(std::isnan(tolerance_used(result)));
}

}  // namespace
}  // namespace assay
