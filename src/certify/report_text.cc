#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "certify/report.h"
#include "certify/report_content.h"

namespace assay {
namespace {

constexpr std::size_t kColumns = 80;
constexpr std::size_t kLabelColumns = 14;
constexpr std::size_t kListedFaults = 5;

// The terminal's own codes.
enum class Ink { plain = 0, faint = 2, red = 31, green = 32, yellow = 33 };

// Widths are counted in bytes, of which a character never has fewer than it has columns.
std::vector<std::string> wrapped(std::string_view text, std::size_t width) {
  std::vector<std::string> lines;
  while (text.size() > width) {
    std::size_t end = text.rfind(' ', width);
    if (end == std::string_view::npos || end == 0) {
      end = width;
      while ((text[end] & 0xC0) == 0x80) --end;
    }
    lines.emplace_back(text.substr(0, end));
    text.remove_prefix(text[end] == ' ' ? end + 1 : end);
  }
  lines.emplace_back(text);
  return lines;
}

class TextReport {
 public:
  TextReport(const Certificate& certificate, bool colored) : certificate_(certificate), colored_(colored) {}

  std::string write() && {
    add_facts(subject_facts(certificate_));
    add_layers();
    text_ += '\n';
    add_facts(outer_facts(certificate_));
    if (!certificate_.unreferenced.empty()) add_facts({{"No reference", summary_of(certificate_.unreferenced)}});
    add_faults();
    if (!certificate_.notes.empty()) text_ += '\n';
    for (const std::string& note : certificate_.notes) add_paragraph("Note: ", note);
    text_ += '\n';
    const Verdict verdict = certificate_.verdict;
    const Ink ink = verdict == Verdict::certified ? Ink::green : verdict == Verdict::failed ? Ink::red : Ink::yellow;
    add_paragraph("", fmt::format("Verdict: {}", name_of(verdict)), ink);
    add_paragraph("", grounds_of_verdict(certificate_));
    return std::move(text_);
  }

 private:
  std::string inked(const std::string& text, Ink ink) const {
    return colored_ && ink != Ink::plain ? fmt::format("\x1b[{}m{}\x1b[0m", static_cast<int>(ink), text) : text;
  }

  // The only way in for users' text. The lines after the first are indented by the width of `lead`.
  void add_paragraph(std::string lead, std::string_view paragraph, Ink ink = Ink::plain) {
    for (const std::string& line : wrapped(printable(paragraph), kColumns - lead.size())) {
      text_ += lead + inked(line, ink) + '\n';
      std::ranges::fill(lead, ' ');
    }
  }

  void add_facts(const std::vector<Fact>& facts) {
    for (const Fact& fact : facts) {
      add_paragraph(fmt::format("{:<{}}", fact.label, kLabelColumns), fact.failed ? "FAIL: " + fact.text : fact.text,
                    fact.failed ? Ink::red : Ink::plain);
    }
  }

  // Ten columns, of which the last is for the bracket.
  std::string cell(const TapResult* result) const {
    if (result == nullptr) return fmt::format("{:>9} ", "-");
    const std::string figure = result->bit_equal ? "=" : display_figure(result->error);
    if (result->fault) return inked(fmt::format("{:>10}", "[" + figure + "]"), Ink::red);
    return inked(fmt::format("{:>9} ", figure), result->bit_equal ? Ink::green : Ink::plain);
  }

  void add_layers() {
    const std::vector<LayerRow> rows = layer_rows(certificate_);
    if (rows.empty()) return;
    text_ += "\nlayer";
    for (const std::string_view tap : kLayerTaps) text_ += fmt::format("{:>9} ", tap);
    text_ += fmt::format("{:>9}\n", "drift");
    for (std::size_t layer = 0; layer < rows.size(); ++layer) {
      const LayerRow& row = rows[layer];
      text_ += fmt::format("{:>5}", layer);
      for (const TapResult* result : row.taps) text_ += cell(result);
      text_ += fmt::format("{:>9}", row.drift ? display_figure(*row.drift) : "-");
      if (std::ranges::any_of(row.taps, [](const TapResult* result) { return result && result->fault; })) {
        text_ += inked("  FAIL", Ink::red);
      }
      text_ += '\n';
    }
    text_ += '\n';
    add_paragraph("",
                  "Each figure is a relative L2 error, with the block fed the reference's input; for drift, the model "
                  "runs on its own values.",
                  Ink::faint);
    add_paragraph("", "= bit-equal   [ ] failed   - not compared", Ink::faint);
  }

  // A lone fault is left to the verdict.
  void add_faults() {
    const std::vector<const Fault*> faults = all_faults(certificate_);
    if (faults.size() < 2) return;
    text_ += fmt::format("\n{} checks failed:\n", faults.size());
    for (const Fault* fault : faults | std::views::take(kListedFaults)) {
      add_paragraph("  * ", fmt::format("{}: {}", place_of(*fault), fault->reason));
    }
    if (faults.size() > kListedFaults) {
      add_paragraph("  * ", fmt::format("and {} more, which --json and --html list", faults.size() - kListedFaults));
    }
  }

  const Certificate& certificate_;
  bool colored_;
  std::string text_;
};

}  // namespace

std::string report_text(const Certificate& certificate, bool colored) {
  return TextReport(certificate, colored).write();
}

}  // namespace assay
