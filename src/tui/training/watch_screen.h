#pragma once

#include <stop_token>

namespace assay::tui {

class Watchlist;

// Follows the logs and shows them on the whole terminal until the user leaves or `close` is requested. Throws
// `InputError`, with the terminal restored, if none of them is a training log.
void show_training(Watchlist& logs, std::stop_source& close);

}  // namespace assay::tui
