#include "cli/vault_gate.h"

#include <algorithm>
#include <cctype>
#include <stdexcept>

#include "base/error.h"
#include "certify/vault.h"
#include "cli/log.h"

namespace assay {
namespace {

std::string shell_word(std::string_view text) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view("/._-:@+,").find(static_cast<char>(letter)) != std::string::npos;
  };
  if (std::ranges::all_of(text, is_plain)) return std::string(text);
  std::string word = "'";
  for (const char letter : text) word += letter == '\'' ? std::string(R"('\'')") : std::string(1, letter);
  return word + "'";
}

// With every flag on which the verdict's key depends.
std::string certify_command(const ServeOptions& options, const ServedModel& served) {
  const ModelOptions& model = options.model;
  std::string command = "assay certify " + shell_word(model.model);
  if (model.quant) command += fmt::format(" --quant {}", info(*model.quant).name);
  if (model.kv_type != ModelOptions().kv_type) command += fmt::format(" --kv-type {}", info(model.kv_type).name);
  if (!served.rope_scaling.empty()) command += " --rope-scaling " + shell_word(served.rope_scaling);
  if (!options.answers.chat_template.empty())
    command += " --chat-template " + shell_word(options.answers.chat_template);
  if (!options.vault.empty()) command += " --vault " + shell_word(options.vault);
  return command + (served.fingerprint.backend == "cpu" ? " --device cpu" : " --device cuda");
}

std::string refusal(const ModelFiles& files, const std::optional<StoredVerdict>& found, const std::string& command) {
  const std::string start = fmt::format("--require-certified refuses {}", files.name());
  if (!found) return fmt::format("{}, which has no verdict as it is set up here; run `{}`.", start, command);
  if (found->verdict == Verdict::failed) {
    return fmt::format("{}, which failed its certification (verdict {}); `{}` shows where.", start, found->id, command);
  }
  if (std::filesystem::is_directory(files.path())) {
    return fmt::format("{}, which is only self-consistent; run `{} --with transformers`.", start, command);
  }
  return fmt::format("{}, which is only self-consistent; run `{} --against TRACE`, with a trace of its checkpoint.",
                     start, command);
}

}  // namespace

VerdictLookup vault_gate(const ServeOptions& options) {
  if (options.require_certified) Vault::open_existing(options.vault);
  return [options](const ModelFiles& files, const ServedModel& served, const TemplateSource& chat_template) {
    if (files.embeds()) {
      if (options.require_certified) {
        throw InputError("--require-certified refuses {}, since embedding models are not certified; drop the flag.",
                         files.name());
      }
      log_info("Verdict:  none (embedding models are not certified)");
      return std::optional<Verdict>();
    }
    std::optional<StoredVerdict> found;
    try {
      if (const std::unique_ptr<Vault> vault = Vault::open_existing(options.vault)) {
        found = vault->verdict_for(files.verdict_key(served.fingerprint, chat_template));
      }
    } catch (const InputError& error) {
      if (options.require_certified) throw;
      log_warning(fmt::format("The verdict is unknown. {}", error.what()));
      return std::optional<Verdict>();
    }

    const std::string command = certify_command(options, served);
    log_info(
        found ? fmt::format("Verdict:  {} (id {} in the vault, {})", name_of(found->verdict), found->id, found->added)
              : fmt::format("Verdict:  none (`{}` gives one)", command));
    const std::optional<Verdict> verdict = found ? std::optional(found->verdict) : std::nullopt;
    if (options.require_certified && verdict != Verdict::certified) {
      throw std::runtime_error(refusal(files, found, command));
    }
    if (verdict == Verdict::failed) {
      log_warning(
          fmt::format("The model failed its certification, so its answers may be wrong; `{}` shows where", command));
    }
    return verdict;
  };
}

}  // namespace assay
