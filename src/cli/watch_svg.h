// The curves of training runs as one picture that needs no other file, script or font.
#pragma once

#include <filesystem>

#include "tui/training/watchlist.h"

namespace assay {

// Throws `InputError` unless `path` is free, or holds an SVG picture, or is an empty file whose name ends in .svg.
void check_svg_target(const std::filesystem::path& path);

// Checks the target as above, and that it is none of the logs.
void save_svg(const std::filesystem::path& path, tui::Logs logs);

}  // namespace assay
