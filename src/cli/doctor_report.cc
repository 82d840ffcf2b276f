#include "cli/doctor_report.h"

#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "base/display.h"

namespace assay {
namespace {

std::string plain(const Json& value) {
  if (value.is_null()) return "unknown";
  return value.is_string() ? value.get<std::string>() : fmt::format("{}", value.get<double>());
}

std::string bytes(const Json& value) {
  return value.is_number() ? display_bytes(value.get<std::uint64_t>()) : plain(value);
}

std::string counted(const Json& count, std::string_view noun) {
  return count.is_number() ? fmt::format("{} {}{}", plain(count), noun, count == 1 ? "" : "s") : plain(count);
}

std::string line(std::string_view label, std::string_view value) { return fmt::format("  {:<18}{}\n", label, value); }

std::string cpu_text(const Json& cpu) {
  std::vector<std::string> caches;
  for (const auto& [name, size] : cpu.at("cache_bytes").items()) {
    caches.push_back(fmt::format("{} {} KiB", name, size.get<std::uint64_t>() / 1024));
  }
  return "\nCPU\n" + line("Name", plain(cpu.at("name"))) + line("Physical cores", plain(cpu.at("physical_cores"))) +
         line("Usable cores", plain(cpu.at("usable_cores"))) +
         line("Instruction sets",
              fmt::to_string(fmt::join(cpu.at("instruction_sets").get<std::vector<std::string>>(), ", "))) +
         line("Caches", caches.empty() ? "unknown" : fmt::to_string(fmt::join(caches, ", ")));
}

std::string limits_text(const Json& limits) {
  return "\nLimits\n" + line("CPU quota", counted(limits.at("cpu_quota"), "core")) +
         line("Memory", bytes(limits.at("memory_bytes"))) +
         line("Memory limit", bytes(limits.at("memory_limit_bytes"))) +
         line("Available memory", bytes(limits.at("available_memory_bytes"))) +
         line("Huge pages", plain(limits.at("huge_pages"))) + line("Open files", plain(limits.at("open_files")));
}

std::string gpu_text(const Json& gpu) {
  if (gpu.at("name").is_null()) return "\nGPU\n" + line("None", plain(gpu.at("problem")));
  return "\nGPU\n" + line("Name", plain(gpu.at("name"))) + line("Architecture", "sm_" + plain(gpu.at("capability"))) +
         line("Free memory", bytes(gpu.at("free_bytes")));
}

// `counts` are lines of the folder's own.
std::string folder_text(std::string_view title, const Json& folder, const std::string& counts) {
  return fmt::format("\n{}\n", title) +
         line("Folder", plain(folder.at("path")) + (folder.at("exists") == false ? " (not made yet)" : "")) + counts +
         line("Size", bytes(folder.at("bytes"))) + line("Free space", bytes(folder.at("free_bytes"))) +
         (folder.at("problem").is_null() ? "" : line("Problem", plain(folder.at("problem"))));
}

// A line for each target. Its kernels lie together.
std::string audit_text(const Json& audit) {
  std::string text = "\nKernel audit\n";
  if (audit.empty()) return text + "  This machine runs only the scalar reference, so there is nothing to audit.\n";
  for (auto result = audit.begin(); result != audit.end();) {
    const Json& target = result->at("target");
    std::vector<std::string> failed;
    std::size_t count = 0;
    double seconds = 0;
    for (; result != audit.end() && result->at("target") == target; ++result, ++count) {
      if (result->at("passed") == false) failed.push_back(plain(result->at("kernel")));
      seconds += result->at("seconds").get<double>();
    }
    text += line(plain(target), failed.empty() ? fmt::format("{} kernels passed in {:.0f} ms", count, 1000 * seconds)
                                               : fmt::format("{} of {} kernels FAILED: {}", failed.size(), count,
                                                             fmt::join(failed, ", ")));
  }
  return text;
}

}  // namespace

Json audit_json(const Audit& audit) {
  Json results = Json::array();
  for (const auto& [kernel, target, passed, seconds] : audit) {
    results.push_back({{"kernel", kernel}, {"target", target}, {"passed", passed}, {"seconds", seconds}});
  }
  return results;
}

std::string doctor_text(const Json& report) {
  const Json &models = report.at("model_cache"), &vault = report.at("vault");
  return without_controls(
      "Assay " + plain(report.at("version")) + "\n" + cpu_text(report.at("cpu")) + limits_text(report.at("limits")) +
      gpu_text(report.at("gpu")) +
      folder_text("Hugging Face cache", models, line("Models", plain(models.at("models")))) +
      folder_text("Vault", vault,
                  line("References", plain(vault.at("references"))) + line("Verdicts", plain(vault.at("verdicts")))) +
      audit_text(report.at("audit")));
}

}  // namespace assay
