#include "telemetry/telemetry.h"

#include <gtest/gtest.h>

#include <atomic>
#include <future>

#include "base/error.h"
#include "base/test_wait.h"
#include "telemetry/disk_listing.h"

namespace assay {
namespace {

using namespace std::chrono_literals;

bool has(const std::string& page, std::string_view text) { return page.find(text) != std::string::npos; }

TEST(Telemetry, LeavesOutAMissingReadingAndAGpuThatHasGone) {
  const auto count = std::make_shared<std::atomic<std::size_t>>(2);
  const auto read = [count] {
    std::vector<GpuReading> gpus{{.index = 0, .name = "a", .utilization = 0.0, .memory_used_bytes = 1},
                                 {.index = 1, .name = "b", .memory_used_bytes = 1, .memory_total_bytes = 4}};
    gpus.resize(*count);
    return gpus;
  };
  const Telemetry telemetry({.read_gpus = read, .period = 10ms});
  std::string page;
  wait_until([&] { return has(page = telemetry.metrics(), "assay_gpu_"); });
  EXPECT_TRUE(has(page, "\nassay_gpu_utilization{gpu=\"0\",name=\"a\"} 0\n"));
  EXPECT_TRUE(has(page, "\nassay_gpu_memory_utilization{gpu=\"1\",name=\"b\"} 0.25\n"));
  EXPECT_FALSE(has(page, "assay_gpu_utilization{gpu=\"1\""));
  EXPECT_FALSE(has(page, "assay_gpu_memory_utilization{gpu=\"0\""));
  EXPECT_FALSE(has(page, "assay_gpu_power_watts"));
  *count = 1;
  wait_until([&] { return has(page = telemetry.metrics(), "gpu=\"0\"") && !has(page, "gpu=\"1\""); });
}

TEST(Telemetry, DropsTheReadingsOfADriverThatHangsAndGoesOnWithoutIt) {
  struct Driver {
    std::atomic<bool> hangs = false, hanging = false;
    std::promise<void> recovers, closed;
  };
  const auto driver = std::make_shared<Driver>();
  {
    // The watch's thread holds the last copy of this, and so closes it on its way out.
    std::shared_ptr<void> handle(driver.get(), [driver](void*) { driver->closed.set_value(); });
    auto read = [driver, handle = std::move(handle)] {
      if (driver->hangs) {
        driver->hanging = true;
        driver->recovers.get_future().wait();
      }
      return std::vector<GpuReading>{{.power_watts = 70}};
    };
    Telemetry telemetry({.read_gpus = std::move(read), .period = 10ms});
    wait_until([&] { return has(telemetry.metrics(), "assay_gpu_power_watts"); });
    driver->hangs = true;
    wait_until([&] { return driver->hanging && !has(telemetry.metrics(), "assay_gpu_"); });
    EXPECT_TRUE(telemetry.status().gpus.empty());

    telemetry.publish(StepBegan{.pool = {.used = 0.5}});
    Status status;
    wait_until([&] { return !(status = telemetry.status()).history.empty() && status.history.back().kv_used == 0.5; });
    EXPECT_TRUE(status.history.back().gpus.empty());
  }
  driver->recovers.set_value();
  EXPECT_EQ(driver->closed.get_future().wait_for(60s), std::future_status::ready);
}

TEST(Telemetry, KeepsTheNewestSamplesAndLogLines) {
  const auto read = [] { return std::vector<GpuReading>{{.memory_used_bytes = 7}}; };
  Telemetry telemetry({.read_gpus = read, .period = 1ms});
  for (int i = 0; i < 250; ++i) telemetry.add_log({.text = std::to_string(i)});
  Status status;
  wait_until([&] { return (status = telemetry.status()).history.size() >= 240; });
  telemetry.publish(StepBegan{.pool = {.used = 0.5}});
  wait_until([&] {
    status = telemetry.status();
    return status.history.back().kv_used == 0.5 && !status.history.back().gpus.empty();
  });
  EXPECT_EQ(status.history.size(), 240);
  EXPECT_EQ(status.history.back().gpus.at(0).memory_used_bytes, 7);
  EXPECT_GT(status.history.back().resident_bytes, 0);
  ASSERT_EQ(status.log.size(), 200);
  EXPECT_EQ(status.log.front().text, "50");
}

TEST(DiskListing, NeverWaitsAndListsOnceForManyWhoAsk) {
  std::atomic<int> calls = 0;
  std::promise<void> disk_answers;
  const auto list = [&] {
    ++calls;
    disk_answers.get_future().wait();
    return std::vector<DiskModel>{{.name = "a"}};
  };
  DiskListing listing(list, 1h);
  for (int i = 0; i < 5; ++i) EXPECT_TRUE(listing.models().empty());
  disk_answers.set_value();
  wait_until([&] { return listing.models().size() == 1; });
  EXPECT_EQ(calls, 1);
}

TEST(DiskListing, KeepsItsLastResultWhenListingFails) {
  std::atomic<int> calls = 0;
  const auto list = [&] {
    if (++calls > 1) throw InputError("The folder has gone.");
    return std::vector<DiskModel>{{.name = "a"}};
  };
  DiskListing listing(list, 0ms);
  wait_until([&] { return listing.models().size() == 1 && calls > 2; });
  EXPECT_EQ(listing.models().at(0).name, "a");
}

}  // namespace
}  // namespace assay
