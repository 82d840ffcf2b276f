#include "cli/doctor_report.h"

#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

namespace assay {
namespace {

TEST(DoctorReport, ShowsFailedKernelsAGpuAndWhatIsUnknown) {
  Json report = Json::parse(R"({
    "version": "1.2.3",
    "cpu": {"name": null, "physical_cores": null, "usable_cores": 1, "instruction_sets": ["neon", "scalar"],
            "cache_bytes": {}},
    "limits": {"cpu_quota": 1.5, "memory_bytes": null, "memory_limit_bytes": "none",
               "available_memory_bytes": 2000000000, "huge_pages": null, "open_files": 1073741816},
    "gpu": {"name": "Some GPU", "capability": 90, "free_bytes": 80000000000, "problem": null},
    "model_cache": {"path": "/a\u001b[2J", "exists": false, "models": 0, "bytes": 0, "free_bytes": 5000,
                    "problem": null},
    "vault": {"path": null, "exists": null, "references": null, "verdicts": null, "bytes": null, "free_bytes": null,
              "problem": "No home."}})");
  report["audit"] = audit_json({{"add", "neon", true, 0.001},
                                {"rope", "neon", true, 0.002},
                                {"rope", "cuda", false, 0},
                                {"draw", "cuda", true, 0},
                                {"product q8_0", "cuda", false, 0}});
  EXPECT_EQ(doctor_text(report), R"(Assay 1.2.3

CPU
  Name              unknown
  Physical cores    unknown
  Usable cores      1
  Instruction sets  neon, scalar
  Caches            unknown

Limits
  CPU quota         1.5 cores
  Memory            unknown
  Memory limit      none
  Available memory  2.0 GB
  Huge pages        unknown
  Open files        1073741816

GPU
  Name              Some GPU
  Architecture      sm_90
  Free memory       80.0 GB

Hugging Face cache
  Folder            /a[2J (not made yet)
  Models            0
  Size              0 B
  Free space        5 kB

Vault
  Folder            unknown
  References        unknown
  Verdicts          unknown
  Size              unknown
  Free space        unknown
  Problem           No home.

Kernel audit
  neon              2 kernels passed in 3 ms
  cuda              2 of 3 kernels FAILED: rope, product q8_0
)");
}

}  // namespace
}  // namespace assay
