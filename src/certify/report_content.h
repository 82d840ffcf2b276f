// What the terminal's report and the page both say, as plain text. It may hold users' text, which each must make safe.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "certify/certificate.h"

namespace assay {

// Valid UTF-8 with no control character. Line feeds and tabs become spaces.
std::string printable(std::string_view text);

// "1.2e-03", "0", "NaN" or "inf".
std::string display_figure(double value);

// The results point into the certificate, and are null for a tap that was not compared.
struct LayerRow {
  std::array<const TapResult*, kLayerTaps.size()> taps{};
  std::optional<double> drift;
};

std::vector<LayerRow> layer_rows(const Certificate& certificate);

struct Fact {
  std::string label;
  std::string text;
  bool failed = false;
};

// What was run, and against what.
std::vector<Fact> subject_facts(const Certificate& certificate);

// The checks outside the layers: the tokens, the template, the embedding and the logits.
std::vector<Fact> outer_facts(const Certificate& certificate);

// Those of the texts, then those of the taps.
std::vector<const Fault*> all_faults(const Certificate& certificate);

// Such as "layer 3, tap q, position 17 of the probe "prose"".
std::string place_of(const Fault& fault);

// Such as "q, k in layers 0-3, 7; logits".
std::string summary_of(const std::vector<TapName>& names);

// Why the verdict is what it is, in a sentence or two.
std::string grounds_of_verdict(const Certificate& certificate);

}  // namespace assay
