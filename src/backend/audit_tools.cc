#include "backend/audit_tools.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstring>

#include "format/half.h"

namespace assay::auditing {

std::vector<float> random_floats(std::mt19937& random, std::size_t count, float spread, float mean) {
  std::normal_distribution<float> normal(mean, spread);
  std::vector<float> values(count);
  for (float& value : values) value = normal(random);
  return values;
}

std::vector<std::byte> random_weights(std::mt19937& random, DataType type, std::size_t rows, std::size_t columns) {
  std::vector<std::byte> bytes(rows * bytes_for(type, columns));
  const float spread = 1 / std::sqrt(static_cast<float>(columns));
  if (!is_quantized(type)) {
    encode(type, random_floats(random, rows * columns, spread), bytes.data());
    return bytes;
  }
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(random());
  const float typical_code = type == DataType::q8_0 ? 74 : type == DataType::q4_0 ? 4.6F : 1370;
  std::normal_distribution<float> scales(0, spread / typical_code);
  for (std::size_t block = 0; block < bytes.size(); block += info(type).block_bytes) {
    const std::uint16_t scale = narrow_to_f16(scales(random));
    std::memcpy(&bytes[block + (type == DataType::q6_k ? offsetof(BlockQ6_K, scale) : 0)], &scale, sizeof scale);
  }
  return bytes;
}

void record(Audit& audit, const std::string& kernel, std::string_view target, const std::function<bool()>& trial) {
  const auto start = std::chrono::steady_clock::now();
  const bool passed = trial();
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  auto result = std::ranges::find_if(
      audit, [&](const KernelResult& each) { return each.kernel == kernel && each.target == target; });
  if (result == audit.end()) result = audit.insert(result, {kernel, std::string(target), true, 0});
  result->passed = result->passed && passed;
  result->seconds += time.count();
}

std::string name_of(Activation activation, bool gated) {
  return std::string(gated ? "gated " : "") + (activation == Activation::silu ? "silu" : "gelu");
}

}  // namespace assay::auditing
