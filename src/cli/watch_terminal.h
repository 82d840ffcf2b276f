#pragma once

#include <string>
#include <vector>

namespace assay {

// Throws `InputError` if "-" is among the paths and nothing is piped in.
void check_pipe(const std::vector<std::string>& paths);

// If "-" is among the paths and the output is a terminal, makes that terminal standard input, for the keys. Call it
// once the `Watchlist` has its own hold of the pipe.
void take_keys_from_terminal(const std::vector<std::string>& paths);

}  // namespace assay
