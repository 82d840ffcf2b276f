// probes_tool plan FOLDER [PROMPT...]   prints the plan that transformers_trace.py takes
// probes_tool check FOLDER TRACE        prints the faults of the folder's tokenizer and template against a trace
// probes_tool copy TRACE OUTPUT         reads a trace, and writes it again row by row
#include <cstdio>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "certify/probes.h"
#include "model/model.h"

namespace assay {
namespace {

std::unique_ptr<ChatTemplate> template_of(const std::string& folder) {
  const TemplateSource source = TemplateSource::from_folder(folder);
  return source.text ? std::make_unique<ChatTemplate>(source, Json::object()) : nullptr;
}

Json plan(const std::string& folder, std::span<const std::string> prompts) {
  const Program program = load_model(folder, {}).program;
  return header_json({{.model = folder,
                       .family = program.family,
                       .shape = shape_of(program),
                       .weight_format = std::string(info(program.main_type()).name)},
                      make_probes(program, Tokenizer::from_folder(folder), template_of(folder).get(), prompts)});
}

Json check(const std::string& folder, const Trace& trace) {
  Json faults = Json::array();
  for (const auto& [what, probe, fault] :
       check_texts(trace.probes(), Tokenizer::from_folder(folder), template_of(folder).get())) {
    if (fault)
      faults.push_back({{"what", what}, {"probe", probe}, {"position", fault->position}, {"reason", fault->reason}});
  }
  return faults;
}

Json copy(const Trace& trace, const std::string& output) {
  const ModelShape& shape = trace.context().shape;
  std::vector<TapPoint> points{{{std::nullopt, "embedding"}, shape.width, {}},
                               {{std::nullopt, "logits"}, shape.vocabulary, {}}};
  for (std::size_t layer = 0; layer < shape.layers; ++layer) {
    for (const std::string_view tap : kLayerTaps) {
      const std::size_t width = tap == "q"                 ? shape.query_width
                                : tap == "k" || tap == "v" ? shape.key_width
                                                           : shape.width;
      points.push_back({{layer, std::string(tap)}, width, {}});
    }
  }
  std::erase_if(points, [&](const TapPoint& point) { return !trace.has(point.name); });

  TraceWriter writer(output, {trace.context(), trace.probes()}, points);
  for (const TapPoint& point : points) {
    std::size_t rows = 0;
    for (const Probe& probe : trace.probes()) rows += point.is_stream() ? probe.tokens.size() : probe.chosen.size();
    std::vector<float> values(point.width);
    while (rows-- > 0) {
      trace.read(point, rows, values);
      writer.write(point, rows, values);
    }
  }
  writer.finish();
  return points.size();
}

Json run(std::span<const std::string> words) {
  if (words.size() >= 2 && words[0] == "plan") return plan(words[1], words.subspan(2));
  if (words.size() == 3 && words[0] == "check") return check(words[1], Trace(words[2]));
  if (words.size() == 3 && words[0] == "copy") return copy(Trace(words[1]), words[2]);
  throw InputError("Give plan, check or copy, with its arguments.");
}

}  // namespace
}  // namespace assay

int main(int argc, char** argv) {
  try {
    fmt::print("{}\n", assay::to_json_text(assay::run(std::vector<std::string>(argv + 1, argv + argc))));
    return 0;
  } catch (const assay::InputError& error) {
    fmt::print(stderr, "{}", error.what());
    return 2;
  }
}
