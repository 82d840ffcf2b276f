#include "cli/draft_files.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "cli/download.h"

namespace assay {
namespace {

// Files of one family differ in the padding and the added tokens at the end, and so in their sizes.
std::optional<Token> first_difference(const Tokenizer& a, const Tokenizer& b) {
  for (Token token = 0; std::cmp_less(token, std::min(a.size(), b.size())); ++token) {
    const std::string_view left = a.bytes(token), right = b.bytes(token);
    if (left != right && !left.empty() && !right.empty()) return token;
  }
  return std::nullopt;
}

}  // namespace

bool has_draft_model(const ModelOptions& options) { return options.speculate != "off" && options.speculate != "ngram"; }

ResolvedModel resolve_draft_model(const ModelOptions& options, const StartupListener& listener) {
  try {
    return find_or_download(options.speculate,
                            {.quant = options.quant, .device = allowed_device(options), .listener = listener});
  } catch (const InputError& error) {
    throw InputError("--speculate takes ngram, off or a model: {}", error.what());
  }
}

DraftFiles::DraftFiles(const ResolvedModel& resolved, const ModelOptions& options, const std::string& target,
                       const Tokenizer& tokenizer)
    : files_(resolved), model_(files_.model(options.quant)) {
  if (const std::optional<Token> token = first_difference(tokenizer, files_.tokenizer())) {
    throw InputError(
        "{} cannot draft for {}, since their tokenizers differ at token {}; choose a smaller model of the same family, "
        "or --speculate ngram.",
        name(), target, *token);
  }
  check_kv_type(name(), program(), options.kv_type);
  files_.release_header();
}

std::uint64_t DraftFiles::weight_bytes(const Placement& placement) const {
  return placement.device == DeviceKind::cuda ? gpu_needs(program(), placement.capacity).weight_bytes
                                              : program().weight_bytes();
}

void DraftFiles::make_room(Placement& placement, const std::string& target, const Program& target_program,
                           const ModelOptions& options) const {
  if (placement.device == DeviceKind::cuda) {
    Room& room = placement.room;
    room.bytes -= std::min<std::uint64_t>(room.bytes, gpu_needs(program(), placement.capacity).working_bytes);
  }
  const std::uint64_t weights = placement.weight_bytes + weight_bytes(placement);
  const Alternative alone{"--speculate ngram", placement.weight_bytes};
  check_weights_fit(fmt::format("{} with its draft model", target), weights, {&alone, 1}, placement.room);
  plan_pools(placement, target_program, &program(), weights, options);
}

std::unique_ptr<Drafter> DraftFiles::start(const Placement& placement, const Program& target,
                                           const CpuOptions& cpu) const {
  Capacity capacity = placement.capacity;
  capacity.window = capacity.window_pages = 0;
  capacity.states = program().state_bytes() > 0 ? capacity.spans + placement.pool.snapshots : 0;
  return make_model_drafter(
      {.backend = placement.device == DeviceKind::cuda ? make_cuda_backend(program(), capacity)
                                                       : make_cpu_backend(program(), capacity, cpu),
       .capacity = capacity,
       .vocabulary = program().vocabulary(),
       .context = program().trained_context,
       .relative_cost = static_cast<double>(weight_bytes(placement)) / static_cast<double>(placement.weight_bytes)},
      target.vocabulary());
}

}  // namespace assay
