#include "certify/report_content.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "base/display.h"
#include "text/tokenizer/utf8.h"

namespace assay {
namespace {

std::string counted(std::size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

// Such as "layers 0-3, 7".
std::string layer_ranges(const std::set<std::size_t>& layers) {
  std::string text = layers.size() == 1 ? "layer " : "layers ";
  for (const std::size_t layer : layers) {
    if (layer == *layers.begin()) {
      text += std::to_string(layer);
    } else if (!layers.contains(layer - 1)) {
      text += fmt::format(", {}", layer);
    } else if (!layers.contains(layer + 1)) {
      text += fmt::format("-{}", layer);
    }
  }
  return text;
}

Fact text_fact(const Certificate& certificate, std::string label, std::string_view what) {
  std::size_t probes = 0;
  std::size_t differing = 0;
  for (const TextCheck& check : certificate.texts) {
    probes += check.what == what;
    differing += check.what == what && check.fault;
  }
  if (probes == 0) return {std::move(label), "not compared"};
  if (differing == 0) return {std::move(label), "the same on " + counted(probes, "probe")};
  return {std::move(label), fmt::format("different on {} of {}", differing, counted(probes, "probe")), true};
}

Fact tap_fact(const Certificate& certificate, std::string label, const std::string& tap) {
  const auto result = std::ranges::find(certificate.taps, TapName{std::nullopt, tap}, &TapResult::name);
  if (result == certificate.taps.end()) return {std::move(label), "not compared"};
  return {std::move(label), result->bit_equal ? "bit-equal" : "error " + display_figure(result->error),
          result->fault.has_value()};
}

std::string agreement_of(const LogitAgreement& logits) {
  // Rounded down, so that 100% means every position.
  return fmt::format("mean KL {}, worst KL {}, top-1 {:.1f}%", display_figure(logits.mean_kl),
                     display_figure(logits.worst_kl), std::floor(logits.top1 * 1000 + 1e-9) / 10);
}

}  // namespace

std::string printable(std::string_view text) { return on_one_line(repair_utf8(text)); }

std::string display_figure(double value) {
  if (std::isnan(value)) return "NaN";
  return value == 0 ? "0" : fmt::format("{:.1e}", value);
}

std::vector<LayerRow> layer_rows(const Certificate& certificate) {
  std::vector<LayerRow> rows;
  const auto row_of = [&](std::size_t layer) -> LayerRow& {
    if (layer >= rows.size()) rows.resize(layer + 1);
    return rows[layer];
  };
  for (const TapResult& result : certificate.taps) {
    const auto column = std::ranges::find(kLayerTaps, result.name.tap);
    if (result.name.layer) row_of(*result.name.layer).taps.at(column - kLayerTaps.begin()) = &result;
  }
  for (const Drift& drift : certificate.drift) {
    if (drift.name.layer) row_of(*drift.name.layer).drift = drift.error;
  }
  if (rows.empty()) return rows;
  for (const TapName& name : certificate.unreferenced) {
    if (name.layer) row_of(*name.layer);
  }
  return rows;
}

std::vector<Fact> subject_facts(const Certificate& certificate) {
  const TraceContext& reference = certificate.reference;
  std::vector<Fact> facts{
      {"Model", certificate.model},
      {"Formats", fmt::format("{} weights, {} KV cache", certificate.weight_format, certificate.kv_type)},
      {"Back end", certificate.backend},
      {"Fingerprint", certificate.fingerprint},
      {"Reference", fmt::format("{}, {} weights", reference.model, reference.weight_format)},
      {"Computed by", fmt::format("{} {}", reference.computed_by, reference.version)},
      {"Trace", certificate.reference_path},
      {"Compared", fmt::format("{} at {} in {:.1f} s", counted(certificate.compared, "row"),
                               counted(certificate.taps.size(), "tap"), certificate.seconds)},
  };
  std::erase_if(facts, [](const Fact& fact) { return fact.text.empty(); });
  return facts;
}

std::vector<Fact> outer_facts(const Certificate& certificate) {
  std::vector<Fact> facts{text_fact(certificate, "Tokens", "tokens"), text_fact(certificate, "Template", "template"),
                          tap_fact(certificate, "Embedding", "embedding"), tap_fact(certificate, "Logits", "logits")};
  if (certificate.head) facts.push_back({"Head alone", agreement_of(*certificate.head)});
  if (certificate.free_running) facts.push_back({"Free-running", agreement_of(*certificate.free_running)});
  return facts;
}

std::vector<const Fault*> all_faults(const Certificate& certificate) {
  std::vector<const Fault*> faults;
  for (const TextCheck& check : certificate.texts) {
    if (check.fault) faults.push_back(&*check.fault);
  }
  for (const TapResult& result : certificate.taps) {
    if (result.fault) faults.push_back(&*result.fault);
  }
  return faults;
}

std::string place_of(const Fault& fault) {
  const auto& [layer, tap] = fault.place;
  return fmt::format("{}, {} {}{}", layer ? fmt::format("layer {}, tap {}", *layer, tap) : "the " + tap,
                     tap == "template" ? "byte" : "position", fault.position,
                     fault.probe.empty() ? "" : fmt::format(" of the probe \"{}\"", fault.probe));
}

std::string summary_of(const std::vector<TapName>& names) {
  // The taps that are named in the same layers share a group.
  struct Group {
    std::set<std::size_t> layers;
    std::vector<std::string_view> taps;
  };
  std::vector<Group> groups;
  std::set<std::string_view> seen;
  for (const TapName& name : names) {
    if (!seen.insert(name.tap).second) continue;
    std::set<std::size_t> layers;
    for (const TapName& other : names) {
      if (other.tap == name.tap && other.layer) layers.insert(*other.layer);
    }
    auto group = std::ranges::find(groups, layers, &Group::layers);
    if (group == groups.end()) group = groups.insert(group, {layers});
    group->taps.push_back(name.tap);
  }
  std::string text;
  for (const Group& group : groups) {
    text += fmt::format("{}{}", text.empty() ? "" : "; ", fmt::join(group.taps, ", "));
    if (!group.layers.empty()) text += " in " + layer_ranges(group.layers);
  }
  return text;
}

std::string grounds_of_verdict(const Certificate& certificate) {
  if (certificate.passed()) {
    const auto equal = std::ranges::count_if(certificate.taps, &TapResult::bit_equal);
    const std::size_t lacking = certificate.unreferenced.size();
    return fmt::format("{} {} with the reference ({} bit-equal){}.", counted(certificate.taps.size(), "tap"),
                       certificate.taps.size() == 1 ? "agrees" : "agree", equal,
                       lacking == 0 ? "" : fmt::format(", and {} more could not be compared", lacking));
  }
  std::vector<std::string> sentences;
  if (certificate.compared == 0) {
    sentences.emplace_back("Nothing was compared, so nothing is proved.");
  } else if (!certificate.first_failure) {
    sentences.emplace_back("The trace has no logits, so the end of the model is unchecked; record a whole one.");
  }
  if (const auto& fault = certificate.first_failure) {
    sentences.push_back(fmt::format("The first failure is in {}: {}.", place_of(*fault), fault->reason));
  }
  return fmt::to_string(fmt::join(sentences, " "));
}

}  // namespace assay
