#include "train/checkpoint.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/bounded_json.h"
#include "base/error.h"
#include "base/hash.h"
#include "format/file_checks.h"
#include "format/safetensors.h"
#include "format/safetensors_writer.h"

namespace assay {

// These names are the stored format.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Recipe, rank, alpha, lr, epochs, batch, seed, warmup, weight_decay, clip, val_split,
                                   eval_every, max_length)

namespace {

constexpr const char* kCheckpointKey = "assay_checkpoint";

// `State` is a `Checkpoint`, const or not.
template <class State>
auto tensors_of(State& state) {
  std::vector tensors{std::pair{"parameters", &state.parameters}, std::pair{"means", &state.optimiser.means},
                      std::pair{"squares", &state.optimiser.squares}};
  if (state.best) tensors.emplace_back("best_parameters", &state.best->parameters);
  return tensors;
}

std::string checksum_of(const std::string& run, const Checkpoint& checkpoint) {
  HashChain chain;
  chain.add(run);
  for (const auto& [name, values] : tensors_of(checkpoint)) chain.add(*values);
  return chain.digest().hex();
}

Checkpoint read_whole(const std::filesystem::path& path) {
  Safetensors file = read_safetensors_file(path);
  if (!file.metadata.contains(kCheckpointKey)) throw DamagedFile(path, "it is some other safetensors file");
  if (const std::string& version = file.metadata[kCheckpointKey]; version != std::to_string(kCheckpointVersion)) {
    throw InputError("{} is a checkpoint of version {}, and this Assay reads version {}; update Assay.", path.string(),
                     shown(version), kCheckpointVersion);
  }
  const Json run = try_parse_json(file.metadata["run"]).value_or(Json());
  Checkpoint checkpoint{run.at("recipe"), run.at("model"), run.at("data"), run.at("step"), run.at("seconds")};
  checkpoint.started = run.at("started");
  checkpoint.on_gpu = run.value("on_gpu", false);
  if (const Json& first = run.at("first_val_loss"); !first.is_null()) checkpoint.first_val_loss = first;
  if (run.contains("best")) checkpoint.best = Checkpoint::Best{run["best"].at("step"), run["best"].at("loss")};
  for (const auto& [name, values] : tensors_of(checkpoint)) {
    const auto tensor = std::ranges::find(file.tensors, name, &Tensor::name);
    if (tensor == file.tensors.end() || tensor->shape.size() != 1 || tensor->shape != file.tensors.front().shape)
      throw DamagedFile(path, fmt::format("its tensor {} is missing or misshapen", name));
    values->resize(tensor->shape.front());
    decode(tensor->type, tensor->bytes.data(), *values);
  }
  if (file.metadata["checksum"] != checksum_of(file.metadata["run"], checkpoint))
    throw DamagedFile(path, "its checksum does not match");
  return checkpoint;
}

}  // namespace

Checkpoint read_checkpoint(const std::filesystem::path& path) {
  const auto unusable = [&](std::string_view cause) {
    return InputError("{} is not a whole checkpoint ({}); restore it, or start again with --force.", path.string(),
                      cause);
  };
  try {
    return read_whole(path);
  } catch (const DamagedFile& error) {
    throw unusable(error.cause());
  } catch (const Json::exception&) {
    throw unusable("its account of the run is malformed");
  }
}

void write_checkpoint(const std::filesystem::path& path, const Checkpoint& checkpoint) {
  Json run{{"recipe", checkpoint.recipe},
           {"model", checkpoint.model},
           {"data", checkpoint.data},
           {"step", checkpoint.step},
           {"seconds", checkpoint.seconds},
           {"started", checkpoint.started},
           {"first_val_loss", or_null(checkpoint.first_val_loss)}};
  if (checkpoint.on_gpu) run["on_gpu"] = true;
  if (checkpoint.best) run["best"] = {{"step", checkpoint.best->step}, {"loss", checkpoint.best->loss}};
  const std::string text = to_json_text(run);
  std::vector<SafetensorsWriter::Entry> entries;
  for (const auto& [name, values] : tensors_of(checkpoint)) entries.push_back({name, {values->size()}});
  SafetensorsWriter file(path,
                         {{kCheckpointKey, std::to_string(kCheckpointVersion)},
                          {"run", text},
                          {"checksum", checksum_of(text, checkpoint)}},
                         entries);
  for (const auto& [name, values] : tensors_of(checkpoint)) file.write(name, *values);
  file.commit();
}

Json recipe_json(const Recipe& recipe) { return recipe; }

}  // namespace assay
