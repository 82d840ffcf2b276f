// Lets tests fill and query a vault without certifying a model. VAULT is a folder, or "" for the usual one.
//
//   vault_tool trace FILE MODEL COMPUTED_BY SOURCE LAYERS   writes a small trace
//   vault_tool best VAULT MODEL SOURCE LAYERS               prints the best reference's path, if there is one
//   vault_tool verdict VAULT MODEL FINGERPRINT VERDICT [TEMPLATE]   MODEL is a path
//   vault_tool newest VAULT MODEL                           prints the id of the name's newest verdict
//   vault_tool stall VAULT MODEL                            adds a reference, but waits for a line half way
//   vault_tool churn VAULT MODEL ROUNDS                     adds two references and removes one, and prints the kept id
#include <fmt/format.h>

#include <algorithm>
#include <iostream>

#include "certify/vault.h"
#include "cli/model_files.h"

namespace assay {
namespace {

ModelShape shape_with(std::size_t layers) { return {layers, 4, 4, 2, 10}; }

void write_trace(const std::filesystem::path& path, const TraceContext& context, const std::function<void()>& midway) {
  const TapPoint point{{std::nullopt, "embedding"}, 4, std::nullopt};
  TraceWriter writer(path, {context, {{"prose", "ab", std::nullopt, false, {1, 2}, {1}}}}, {&point, 1});
  const std::vector<float> row{1, 2, 3, 4};
  writer.write(point, 0, row);
  if (midway) midway();
  writer.write(point, 1, row);
  writer.finish();
}

TraceContext context_of(const std::string& model, const std::string& computed_by = "assay",
                        const std::string& source = "", std::size_t layers = 1) {
  return {model, "llama", shape_with(layers), "f32", "f32", false, computed_by, "1", source};
}

void say(const std::string& line) { std::cout << line + "\n" << std::flush; }

void add_verdict(Vault& vault, const std::vector<std::string>& words) {
  const ModelFiles files(resolve_model(words.at(2), {}, {}));
  TemplateSource source = files.template_source();
  if (words.size() > 5) source.replace_text(words[5]);
  VerdictKey key = files.verdict_key({}, source);
  Certificate certificate{.model = files.name(), .weight_format = "f32", .kv_type = "f16"};
  certificate.fingerprint = key.fingerprint = words.at(3);
  for (const Verdict verdict : {Verdict::certified, Verdict::self_consistent}) {
    if (words.at(4) == name_of(verdict)) certificate.verdict = verdict;
  }
  if (!certificate.passed()) certificate.first_failure = Fault{{1, "mlp"}, "prose", 7, "it is planted"};
  vault.add_verdict(key, certificate);
}

void churn(Vault& vault, const std::string& model, int rounds) {
  const auto add = [&](const std::string& name) {
    const auto path = vault.add_reference([&](const auto& draft) { write_trace(draft, context_of(name), {}); });
    const std::vector<StoredReference> all = vault.references();
    return all.at(std::ranges::find(all, path, &StoredReference::path) - all.begin());
  };
  for (int round = 0; round < rounds; ++round) {
    say(std::to_string(add(fmt::format("{}-{}", model, round)).id));
    vault.remove(add(model + "-passing"));
  }
}

void run(const std::vector<std::string>& words) {
  const std::string& action = words.at(0);
  const std::string& model = words.at(2);
  if (action == "trace") {
    return write_trace(words[1], context_of(model, words.at(3), words.at(4), std::stoul(words.at(5))), {});
  }
  Vault vault(words[1]);
  if (action == "best") {
    say(vault.best_reference(model, shape_with(std::stoul(words.at(4))), words.at(3)).value_or(""));
  } else if (action == "verdict") {
    add_verdict(vault, words);
  } else if (action == "newest") {
    if (const auto verdict = vault.newest_verdict(model)) say(std::to_string(verdict->id));
  } else if (action == "stall") {
    vault.add_reference([&](const std::filesystem::path& draft) {
      write_trace(draft, context_of(model), [&] {
        say(draft.parent_path());
        std::cin.get();
      });
    });
  } else {
    churn(vault, model, std::stoi(words.at(3)));
  }
}

}  // namespace
}  // namespace assay

int main(int argc, char** argv) {
  try {
    assay::run({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 2;
  }
}
