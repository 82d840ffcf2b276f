cmake_minimum_required(VERSION 3.25)
project(assay VERSION 0.1.0 LANGUAGES CXX)

option(ASSAY_TESTS "Build the tests" ON)
option(ASSAY_CUDA "Build the CUDA back end if nvcc is found" ON)
option(ASSAY_BACKENDS_ONLY "Stop after the back ends, which need few libraries, as on a bare GPU machine" OFF)
option(ASSAY_UNITY "Compile each directory as one unit, which is much faster from cold" ON)
option(ASSAY_WERROR "Treat compiler warnings as errors" OFF)
set(ASSAY_SANITIZE "" CACHE STRING "The value for -fsanitize=; such a build has one SIMD target")

# A static library compiles without waiting for those that it links. Make would otherwise take them one by one.
set(CMAKE_OPTIMIZE_DEPENDENCIES ON)

include(cmake/Compiler.cmake)
include(cmake/Embed.cmake)
include(cmake/Folder.cmake)

# A package that is found later sets this too. The flags would then change at the second configure, and rebuild all.
set(THREADS_PREFER_PTHREAD_FLAG ON)
find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(hwy REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

# Each folder links its row of the table in docs/architecture.md, and nothing else.
assay_folder(base PUBLIC fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)
target_include_directories(assay_base SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
assay_folder(format PUBLIC assay_base)
set_property(SOURCE src/base/hash.cc src/format/data_type.cc src/format/encode_32.cc src/format/encode_k.cc
                    src/format/matrix.cc
             PROPERTY COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
assay_folder(program PUBLIC assay_format)
assay_folder(model PUBLIC assay_program TESTS assay_backend)
assay_folder(backend HOT PUBLIC assay_program PRIVATE hwy::hwy)
# Highway includes each of these again for every instruction set.
set_property(SOURCE src/backend/cpu/attention_kernels.cc src/backend/cpu/delta_kernels.cc src/backend/cpu/limits.cc
                    src/backend/cpu/float_kernels.cc src/backend/cpu/gradient_kernels.cc
                    src/backend/cpu/product_kernels.cc src/backend/cpu/row_kernels.cc
             PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
# Clang cannot clone a function for several instruction sets once a neighbour has called it.
set_property(SOURCE src/backend/reference/ops.cc src/engine/logits.cc PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
if(ASSAY_SANITIZE MATCHES address)
  # In unrolled kernels, inline checks and the tracking of each register tile's scope take many minutes to compile.
  set_property(SOURCE src/backend/cpu/product_kernels.cc src/backend/cpu/attention_kernels.cc
                      src/backend/cpu/float_kernels.cc PROPERTY COMPILE_OPTIONS
               -fno-sanitize-address-use-after-scope $<$<CXX_COMPILER_ID:GNU>:--param=asan-instrumentation-with-call-threshold=0>)
endif()
include(cmake/Cuda.cmake)
if(ASSAY_BACKENDS_ONLY)
  return()
endif()

find_package(PkgConfig REQUIRED)
pkg_check_modules(pcre2 REQUIRED IMPORTED_TARGET libpcre2-8)
pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET libutf8proc)
find_package(CURL REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(spdlog REQUIRED)
find_package(CLI11 REQUIRED)
find_package(tomlplusplus REQUIRED)
set(CMAKE_WARN_DEPRECATED OFF) # SQLiteCpp's package uses an old name for SQLite's target.
find_package(SQLiteCpp REQUIRED)
find_package(prometheus-cpp REQUIRED)
find_package(ftxui REQUIRED)
# Boost's headers come with no CMake package when they are installed alone.
find_path(BOOST_INCLUDE_DIR boost/beast.hpp REQUIRED)

# The libraries that these wrap are slow to compile, so an edit of a neighbour should not pay for them.
set_property(SOURCE src/server/http_server.cc src/cli/command_line.cc src/cli/config_file.cc src/cli/log.cc
             PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)

assay_folder(hub PUBLIC assay_base PRIVATE CURL::libcurl OpenSSL::Crypto)
assay_folder(text PUBLIC assay_format PRIVATE PkgConfig::pcre2 PkgConfig::utf8proc)
set_property(SOURCE src/text/grammar/recognizer.cc src/text/grammar/token_mask.cc
             PROPERTY COMPILE_OPTIONS $<$<CONFIG:Release>:-O2>)
assay_folder(engine HOT PUBLIC assay_program assay_text TESTS assay_backend)
assay_folder(certify PUBLIC assay_engine PRIVATE SQLiteCpp TESTS assay_backend assay_model)
assay_folder(train PUBLIC assay_program assay_text TESTS assay_backend assay_model)
set_property(SOURCE src/train/optimiser.cc PROPERTY COMPILE_OPTIONS $<$<CONFIG:Release>:-O3> -fno-math-errno)
assay_folder(telemetry PUBLIC assay_base PRIVATE prometheus-cpp::core ${CMAKE_DL_LIBS})
include(cmake/Nvml.cmake)
include(cmake/Runlog.cmake)
assay_folder(tui PUBLIC assay_telemetry assay_runlog ftxui::component)
assay_folder(server PUBLIC assay_engine assay_certify assay_telemetry TESTS assay_backend)
target_include_directories(assay_server SYSTEM PRIVATE ${BOOST_INCLUDE_DIR})
include(cmake/Fuzz.cmake)
assay_folder(cli PUBLIC assay_server assay_tui assay_train assay_hub assay_model assay_cuda
             PRIVATE CLI11::CLI11 spdlog::spdlog tomlplusplus::tomlplusplus)
target_compile_definitions(assay_cli PRIVATE ASSAY_VERSION="${PROJECT_VERSION}")
assay_embed(assay_cli src/certify/transformers_trace.py)

add_executable(assay src/cli/main.cc)
target_link_libraries(assay PRIVATE assay_cli)
include(cmake/Install.cmake)
