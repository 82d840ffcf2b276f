// runlog_tool [--series] PATH: prints the summary of each run at PATH as a line of JSON, with its points if asked.
#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <string_view>

#include "base/error.h"
#include "runlog/follower.h"

int main(int count, char** arguments) {
  using namespace assay;
  try {
    for (const runlog::Source& source : runlog::find_logs(arguments[count - 1])) {
      runlog::Follower follower(source);
      follower.read_to_end();
      const runlog::Run& run = follower.run();
      Json json = to_json(follower.summary());
      if (std::string_view(arguments[1]) == "--series") {
        for (const runlog::Series& series : run.series) {
          for (std::size_t point = 0; point < series.size(); ++point) {
            const auto step = run.rows[series.row(point)].step();
            json["series"][series.name()].push_back({step ? Json(*step) : Json(), series.values()[point]});
          }
        }
      }
      fmt::print("{}\n", to_json_text(json));
    }
  } catch (const InputError& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 2;
  }
}
