#include <algorithm>

#include "certify/report.h"
#include "certify/report_charts.h"
#include "certify/report_style.h"

namespace assay {
namespace {

// Nothing, for an empty body.
Markup section(std::string_view title, std::string_view aside, const Markup& body) {
  if (body.html.empty()) return {};
  return markup("<section>\n<h2>{}</h2>{}\n{}</section>\n", title,
                aside.empty() ? Markup{} : markup(R"(<p class="aside">{}</p>)", aside), body);
}

Markup list_of(const std::vector<std::string>& sentences) {
  Markup items;
  for (const std::string& sentence : sentences) items += markup("<li>{}</li>\n", sentence);
  return sentences.empty() ? Markup{} : markup("<ul>{}</ul>", items);
}

// A browser would break a line inside a figure, at the minus of its exponent.
Markup in_clauses(std::string_view text) {
  Markup clauses;
  for (auto comma = text.find(", "); comma != std::string_view::npos; comma = text.find(", ")) {
    clauses += markup("<span>{},</span> ", text.substr(0, comma));
    text.remove_prefix(comma + 2);
  }
  return markup("{}<span>{}</span>", clauses, text);
}

Markup list_of(const std::vector<Fact>& facts) {
  Markup items;
  for (const Fact& fact : facts) {
    items += fact.failed ? markup("<dt>{}</dt><dd class=\"bad\">Failed: {}</dd>\n", fact.label, fact.text)
                         : markup("<dt>{}</dt><dd>{}</dd>\n", fact.label, in_clauses(fact.text));
  }
  return markup("<dl>{}</dl>", items);
}

Markup verdict(const Certificate& certificate) {
  return markup("<section class=\"verdict {0}\">\n<h2>{0}</h2><p>{1}</p>{2}</section>\n", name_of(certificate.verdict),
                grounds_of_verdict(certificate), list_of(certificate.notes));
}

Markup faults(const Certificate& certificate) {
  std::vector<std::string> sentences;
  for (const Fault* fault : all_faults(certificate)) {
    sentences.push_back(fmt::format("In {}: {}.", place_of(*fault), fault->reason));
  }
  return list_of(sentences);
}

Markup tap_row(const Certificate& certificate, const TapResult& result) {
  const auto drift = std::ranges::find(certificate.drift, result.name, &Drift::name);
  const TapStatistics& statistics = result.statistics;
  return markup(
      "<tr id=\"{0}\"{1}><th>{0}</th><td>{2}</td><td>{3}</td><td>{4}</td><td>{5}</td><td>{6:.5f}</td><td>{7:.6f}</td>"
      "<td>{8}</td><td>{9:.3g}</td><td>{10:.3g}</td><td>{11:.3g}</td><td><code>{12}</code></td></tr>\n",
      result.name.text(), Markup{result.fault ? R"( class="bad")" : ""},
      result.fault       ? "failed"
      : result.bit_equal ? "bit-equal"
                         : "passed",
      display_share(tolerance_used(result)), display_figure(result.error), display_figure(result.worst_error),
      result.scale, result.cosine, drift == certificate.drift.end() ? "" : display_figure(drift->error), statistics.rms,
      statistics.lowest, statistics.highest, statistics.checksum);
}

Markup tap_table(const Certificate& certificate) {
  if (certificate.taps.empty()) return {};
  Markup headings;
  for (const char* heading : {"Tap", "Result", "Tolerance used", "Error", "Worst error", "Scale", "Cosine", "Drift",
                              "RMS", "Lowest", "Highest", "Checksum"}) {
    headings += markup("<th>{}</th>", heading);
  }
  Markup rows;
  for (const TapResult& result : certificate.taps) rows += tap_row(certificate, result);
  return markup("<div class=\"scroll\"><table><thead><tr>{}</tr></thead>\n<tbody>{}</tbody></table></div>", headings,
                rows);
}

}  // namespace

std::string report_html(const Certificate& certificate) {
  Markup body = verdict(certificate);
  body += section("Layers and taps",
                  "Each block is fed the reference's input, so a fault shows where it arises. The shade is the share "
                  "of its tolerance that a tap uses. Point at a cell for its figures, or follow it to the table.",
                  heat_map(certificate));
  body += section("Drift",
                  "The relative L2 error of the embedding and of each layer's output, on a log scale, when the model "
                  "runs on its own values.",
                  drift_curve(certificate));
  body += markup("<div class=\"pair\">{}{}</div>\n", section("What was run", "", list_of(subject_facts(certificate))),
                 section("Outside the layers", "", list_of(outer_facts(certificate))));
  if (!certificate.unreferenced.empty()) {
    body += section("Taps without a reference", "", markup("<p>{}</p>", summary_of(certificate.unreferenced)));
  }
  body += section("Failures", "", faults(certificate));
  body += section("Every tap",
                  "Over the positions, the error is the upper quartile of the relative L2 error, the scale is the "
                  "median and the cosine is the lowest. The last four columns describe the model's own values.",
                  tap_table(certificate));
  return markup(R"(<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{0}: {1}</title>
<style>{2}</style>
</head>
<body>
<header><p class="aside">Assay certificate</p><h1>{0}</h1></header>
<main>
{3}</main>
</body>
</html>
)",
                certificate.model, name_of(certificate.verdict), Markup{std::string(kReportStyle)}, body)
      .html;
}

}  // namespace assay
