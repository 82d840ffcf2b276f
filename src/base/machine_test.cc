#include "base/machine.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include "base/file.h"

namespace assay {
namespace {

namespace fs = std::filesystem;

class Machine : public ::testing::Test {
 protected:
  void SetUp() override { write("proc/meminfo", "MemTotal: 9000 kB\nMemFree: 10 kB\nMemAvailable:    8000 kB\n"); }
  void TearDown() override { fs::remove_all(root); }

  void write(const std::string& name, std::string_view content) const {
    fs::create_directories((root / name).parent_path());
    write_file_atomically(root / name, content);
  }

  const fs::path root = fs::temp_directory_path() / ("assay-machine-" + std::to_string(getpid()));
};

TEST_F(Machine, WithoutLimitsGivesWhatTheKernelCallsAvailable) {
  write("proc/self/cgroup", "0::/\n");
  write("sys/fs/cgroup/memory.max", "max\n");
  EXPECT_EQ(available_memory(root), 8000U * 1024);
}

TEST_F(Machine, CountsPageCacheAsFreeUnderTheLimitOfAnOuterGroup) {
  write("proc/self/cgroup", "0::/pod/container\n");
  write("sys/fs/cgroup/pod/memory.max", "5000\n");
  write("sys/fs/cgroup/pod/memory.current", "4900\n");
  write("sys/fs/cgroup/pod/memory.stat", "anon 900\ninactive_file 3000\nactive_file 1000\n");
  EXPECT_EQ(available_memory(root), 4100U);
}

TEST_F(Machine, ReadsTheFirstVersionOfControlGroups) {
  write("proc/self/cgroup", "4:memory:/docker/a\n3:cpu,cpuacct:/docker/a\n");
  write("sys/fs/cgroup/memory/memory.limit_in_bytes", "5000\n");
  write("sys/fs/cgroup/memory/memory.usage_in_bytes", "3000\n");
  write("sys/fs/cgroup/memory/memory.stat", "total_inactive_file 500\n");
  write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "100000\n");
  write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(available_memory(root), 2500U);
  EXPECT_EQ(usable_cores(root), 1U);
}

TEST_F(Machine, RoundsACpuQuotaDownButNotToZero) {
  const std::size_t unlimited = usable_cores(root);
  write("proc/self/cgroup", "0::/\n");
  for (const auto& [quota, cores] : {std::pair{"190000 100000", 1UL}, {"20000 100000", 1}, {"max 100000", unlimited}}) {
    write("sys/fs/cgroup/cpu.max", quota);
    EXPECT_EQ(usable_cores(root), cores) << quota;
  }
}

TEST_F(Machine, CountsTheHardwareThreadsOfACoreOnce) {
  for (int cpu = 0; cpu < 256; ++cpu) {
    write("sys/devices/system/cpu/cpu" + std::to_string(cpu) + "/topology/thread_siblings_list", "0-255\n");
  }
  EXPECT_EQ(usable_cores(root), 1U);
}

}  // namespace
}  // namespace assay
