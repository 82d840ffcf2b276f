// Times the CUDA back end on random weights in the shape of Qwen3-8B, and prints JSON for bench/gpu.py.
//   gpu_bench_tool steps TYPE   whole steps, as the engine runs them, with the token drawn on the device
//   gpu_bench_tool shapes TYPE  each product in each block shape, for tuning the choice among them
#include <fmt/ranges.h>

#include <chrono>

#include "backend/backends.h"
#include "backend/cuda/device_store.h"
#include "backend/test_program.h"
#include "base/error.h"

namespace assay {
namespace {

constexpr std::size_t kWidth = 4096, kInner = 12288, kVocabulary = 151936;

// `run` waits for its work.
double median_seconds(int runs, const std::function<void()>& run) {
  run();
  std::vector<double> seconds(runs);
  for (double& each : seconds) {
    const auto start = std::chrono::steady_clock::now();
    run();
    each = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
  std::ranges::sort(seconds);
  return seconds[runs / 2];
}

void time_steps(DataType type) {
  constexpr std::size_t kContext = 512, kPrompt = 2048, kStreams = 64, kStreamPages = pages_for(kContext + 1);
  testing::TestProgram model({{type}, kWidth, kInner, 32, 8, 128, kVocabulary, 36});
  model.program.trained_context = kPrompt;
  const auto backend = make_cuda_backend(model.program, {DataType::f16, kStreams * kStreamPages, kPrompt, kStreams});
  std::vector<PageId> pages(kStreams * kStreamPages);
  std::iota(pages.begin(), pages.end(), 0);
  std::mt19937 random(1);

  Batch batch;
  const auto add = [&](std::size_t stream, std::size_t first, std::size_t count) {
    batch.add_span(testing::random_sequences(random, {count}, kVocabulary)[0], first,
                   std::span(pages).subspan(stream * kStreamPages));
    batch.want_last_row();
  };
  const auto step = [&] {
    backend->submit(batch);
    for (const Token token : backend->draw(0, std::vector<Draw>(batch.output_rows.size()))) {
      ensure(token != kNotFinite, "the logits are finite");
    }
  };

  add(0, 0, kPrompt);
  const double prefill = median_seconds(9, step);
  for (std::size_t stream = 0; stream < kStreams; ++stream) {
    batch.clear();
    add(stream, 0, kContext);
    step();
  }
  std::vector<std::string> decodes;
  for (const std::size_t streams : {1, 8, 16, 32, 64}) {
    batch.clear();
    for (std::size_t stream = 0; stream < streams; ++stream) add(stream, kContext, 1);
    decodes.push_back(fmt::format(R"("{}": {})", streams, median_seconds(51, step)));
  }
  fmt::print(
      R"({{"backend": "{}", "weight_bytes": {}, "kv_bytes": {}, "prefill_seconds": {}, "decode_seconds": {{{}}}}})"
      "\n",
      backend->description(), model.program.weight_bytes(), model.program.kv_bytes_per_token(DataType::f16) * kContext,
      prefill, fmt::join(decodes, ", "));
}

void time_shapes(DataType type) {
  using namespace cuda;
  Device device;
  std::mt19937 random(1);
  for (const auto& [rows, columns] :
       {std::pair{kWidth * 3 / 2, kWidth}, {kWidth, kWidth}, {2 * kInner, kWidth}, {kWidth, kInner}}) {
    DeviceStore store(device);
    const std::vector<std::byte> stored = testing::random_weights(random, type, rows, columns);
    const Matrix matrix(Tensor{"", type, {rows, columns}, stored});
    std::vector<DeviceMatrix> copies(12);  // So many that the cache holds none of them.
    for (DeviceMatrix& copy : copies) copy = store.upload(groups_of(matrix));
    const std::vector<std::byte> noise =
        testing::random_weights(random, type == DataType::bf16 ? type : DataType::f16, 2048, columns);
    Product product{.input = store.allocate_input(2048, static_cast<int>(columns), half_for(type))};
    device.copy(product.input.data, noise.data(), noise.size());
    product.parts[0] = {0, static_cast<int>(rows), store.allocate<float>(2048 * rows)};

    for (const int tokens : {1, 8, 16, 32, 64, 128, 256, 512, 2048}) {
      product.tokens = tokens;
      const auto microseconds = [&](std::optional<BlockShape> shape) {
        const auto graph = device.record([&] {
          for (const DeviceMatrix& copy : copies) {
            product.weights = copy;
            multiply(device, product, shape);
          }
        });
        return std::lround(1e6 / std::ssize(copies) * median_seconds(3, [&] {
                             graph();
                             device.wait();
                           }));
      };
      std::vector<long> times;
      for (const BlockShape& shape : block_shapes(device.facts(), type))
        times.push_back(shape.tokens * 16 < tokens ? 0 : microseconds(shape));
      fmt::print("{:>5}x{:<5} {:>4} tokens: chosen {:>4} us; each {:>4}\n", rows, columns, tokens,
                 microseconds(std::nullopt), fmt::join(times, " "));
    }
  }
}

}  // namespace
}  // namespace assay

int main(int argc, char** argv) {
  using enum assay::DataType;
  const std::vector<std::string_view> arguments(argv + 1, argv + argc);
  for (const assay::DataType type : assay::kDataTypes) {
    if (type == f32 || arguments.size() != 2 || arguments[1] != info(type).name) continue;
    try {
      (arguments[0] == "shapes" ? assay::time_shapes : assay::time_steps)(type);
      return 0;
    } catch (const std::exception& error) {
      fmt::print(stderr, "{}\n", error.what());
      return 1;
    }
  }
  fmt::print(stderr, "usage: gpu_bench_tool steps|shapes bf16|f16|q8_0|q4_k|...\n");
  return 2;
}
