// All that a run needs to go on exactly, in one file that is replaced whole. docs/training.md has its stored form.
#pragma once

#include <cstddef>
#include <ctime>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/json.h"
#include "train/optimiser.h"
#include "train/recipe.h"

namespace assay {

inline constexpr int kCheckpointVersion = 1;

struct Checkpoint {
  // The parameters with the lowest validation loss so far.
  struct Best {
    std::size_t step;
    double loss;
    std::vector<float> parameters;
  };

  Recipe recipe;
  std::string model;  // Digests of the model as it runs, and of the examples.
  std::string data;
  std::size_t step = 0;  // How many have been taken.
  double seconds = 0;
  std::vector<float> parameters;  // As an `Adapter` has them.
  AdamW optimiser;
  std::optional<Best> best;
  std::optional<double> first_val_loss;      // That of the base.
  std::time_t started = std::time(nullptr);  // The date of the examples, for a chat template that writes one.
  bool on_gpu = false;                       // Where the latest steps ran.
};

// Both throw `InputError`.
Checkpoint read_checkpoint(const std::filesystem::path& path);
void write_checkpoint(const std::filesystem::path& path, const Checkpoint& checkpoint);

// An object with a member for each field.
Json recipe_json(const Recipe& recipe);

}  // namespace assay
