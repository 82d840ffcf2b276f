#include "model/quantize.h"

#include <set>

#include "base/error.h"

namespace assay {
namespace {

bool is_position_table(const Program& program, WeightId id) {
  const auto* embed = std::get_if<Embed>(&program.ops.front());
  return embed != nullptr && embed->positions == id;
}

void report(Model& model, const std::set<std::string>& names, DataType type, std::string_view reason) {
  if (names.empty()) return;
  const std::string others = names.size() > 1 ? fmt::format(" and {} more", names.size() - 1) : "";
  model.notices.push_back(
      fmt::format("Not converted to {}, {}: {}{}.", info(type).name, reason, *names.begin(), others));
}

}  // namespace

void quantize(Model& model, DataType type) {
  if (type == DataType::q6_k) throw InputError("Assay cannot quantise to q6_k; use q8_0 or q4_0.");
  Program& program = model.program;
  std::set<std::string> already_quantized, odd_width;
  for (WeightId id = 0; id < program.weights.size(); ++id) {
    if (is_position_table(program, id)) continue;
    Matrix& weight = program.weights[id];
    if (is_quantized(weight.type())) {
      already_quantized.insert(weight.name());
    } else if (weight.columns() % info(type).block_values != 0) {
      odd_width.insert(weight.name());
    } else {
      weight = weight.converted(id == program.head.weight && type == DataType::q4_0 ? DataType::q8_0 : type);
    }
  }
  report(model, already_quantized, type, "being quantised already");
  report(model, odd_width, type, fmt::format("having a width that is no multiple of {}", info(type).block_values));
}

}  // namespace assay
