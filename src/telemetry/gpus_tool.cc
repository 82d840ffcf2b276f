// Prints the GPUs' readings as one line of JSON for each line of standard input.
#include <iostream>
#include <nlohmann/json.hpp>

#include "telemetry/gpus.h"

int main() {
  assay::Gpus gpus;
  for (std::string line; std::getline(std::cin, line);) {
    auto readings = nlohmann::json::array();
    for (const assay::GpuReading& gpu : gpus.read()) {
      nlohmann::json reading{{"index", gpu.index}, {"name", gpu.name}};
      const auto add = [&](const char* key, const auto& value) {
        if (value) reading[key] = *value;
      };
      add("utilization", gpu.utilization);
      add("used", gpu.memory_used_bytes);
      add("total", gpu.memory_total_bytes);
      add("celsius", gpu.temperature_celsius);
      add("watts", gpu.power_watts);
      for (const auto& [name, active] : gpu.throttle_reasons) reading["reasons"][name] = active;
      readings.push_back(reading);
    }
    std::cout << readings << '\n' << std::flush;
  }
}
