#include "base/machine.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <cmath>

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

TEST_F(Machine, DescribesTheCpuAndTheLimits) {
  write("proc/cpuinfo", "processor\t: 0\nmodel\t\t: 1\nmodel name\t: Some CPU: 8-Core   \n");
  for (int cpu = 0; cpu < 6; ++cpu) {
    write("sys/devices/system/cpu/cpu" + std::to_string(cpu) + "/topology/thread_siblings_list",
          std::to_string(cpu % 3) + "," + std::to_string(cpu % 3 + 3) + "\n");
  }
  write("sys/devices/system/cpu/online", "0-5\n");
  const auto add_cache = [&](const std::string& index, const char* level, const char* type, const char* size) {
    const std::string cache = "sys/devices/system/cpu/cpu0/cache/index" + index;
    write(cache + "/level", level);
    write(cache + "/type", type);
    if (size != nullptr) write(cache + "/size", size);
  };
  add_cache("0", "1\n", "Data\n", "48K\n");
  add_cache("1", "1\n", "Instruction\n", nullptr);
  add_cache("2", "2\n", "Unified\n", "1280K\n");
  write("sys/kernel/mm/transparent_hugepage/enabled", "always [madvise] never\n");
  write("proc/self/limits", "Max processes  7  8  processes\nMax open files  1024  524288  files\n");
  write("proc/self/cgroup", "0::/pod/container\n");
  write("sys/fs/cgroup/pod/cpu.max", "150000 100000\n");
  write("sys/fs/cgroup/pod/memory.max", "7000\n");
  write("sys/fs/cgroup/pod/container/cpu.max", "max 100000\n");
  write("sys/fs/cgroup/pod/container/memory.max", "5000\n");

  const MachineFacts facts = machine_facts(root);
  EXPECT_EQ(facts.cpu_name, "Some CPU: 8-Core");
  EXPECT_EQ(facts.physical_cores, 3U);
  ASSERT_EQ(facts.caches.size(), 2U);
  EXPECT_EQ(facts.caches[0].name, "L1d");
  EXPECT_EQ(facts.caches[1].name, "L2");
  EXPECT_EQ(facts.caches[1].bytes, 1280U * 1024);
  EXPECT_EQ(facts.cpu_quota, 1.5);
  EXPECT_EQ(facts.total_memory, 9000U * 1024);
  EXPECT_EQ(facts.memory_limit, 5000);
  EXPECT_EQ(facts.huge_pages, "madvise");
  EXPECT_EQ(facts.open_files, 1024);
}

TEST_F(Machine, TellsALimitThatIsNotSetFromOneThatCannotBeRead) {
  write("proc/self/cgroup", "4:memory:/\n3:cpu:/\n");
  EXPECT_FALSE(machine_facts(root).cpu_quota);
  EXPECT_FALSE(machine_facts(root).memory_limit);
  write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
  write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(machine_facts(root).cpu_quota, HUGE_VAL);
  EXPECT_EQ(machine_facts(root).memory_limit, HUGE_VAL);
}

TEST_F(Machine, KnowsNothingFromFilesThatAreMissingOrEmpty) {
  for (const char* name : {"proc/cpuinfo", "proc/meminfo", "proc/self/limits", "proc/self/cgroup",
                           "sys/kernel/mm/transparent_hugepage/enabled"}) {
    write(name, "\n");
  }
  for (const fs::path& place : {root, root / "absent"}) {
    const MachineFacts facts = machine_facts(place);
    EXPECT_FALSE(facts.cpu_name || facts.physical_cores || facts.cpu_quota || facts.total_memory ||
                 facts.memory_limit || facts.huge_pages || facts.open_files);
    EXPECT_TRUE(facts.caches.empty());
  }
}

TEST_F(Machine, FindsTheDiskOfAFolderThatIsNotMadeYet) {
  EXPECT_GT(free_disk_space(root / "not/yet"), 0U);
  EXPECT_FALSE(fs::exists(root / "not"));
  EXPECT_FALSE(free_disk_space(root / "proc/meminfo/inside-a-file"));
}

}  // namespace
}  // namespace assay
