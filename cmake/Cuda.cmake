# Adds src/backend/cuda to the back ends when nvcc is found, and to the tests in any case, through its emulation.

set(ASSAY_CUDA_ARCHITECTURES "80-real;90a-real;90-virtual" CACHE STRING
    "The chips to build for. sm_80's code runs on every 8.x, and the driver compiles the PTX for newer chips")

set(cuda ${PROJECT_SOURCE_DIR}/src/backend/cuda)
file(GLOB cuda_kernels CONFIGURE_DEPENDS ${cuda}/*_kernel*.cu)
file(GLOB cuda_host CONFIGURE_DEPENDS ${cuda}/*.cc)
file(GLOB cuda_tests CONFIGURE_DEPENDS ${cuda}/*_test.cc)
list(FILTER cuda_host EXCLUDE REGEX "(_test|_tool|/absent)\\.cc$")

if(ASSAY_CUDA AND NOT ASSAY_SANITIZE AND CMAKE_VERSION VERSION_GREATER_EQUAL 3.25.2)
  include(CheckLanguage)
  set(ENV{CUDAHOSTCXX} ${CMAKE_CXX_COMPILER})
  check_language(CUDA)
endif()
if(ASSAY_CUDA AND NOT ASSAY_SANITIZE AND CMAKE_CUDA_COMPILER)
  enable_language(CUDA)
endif()

if(CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 12.4)
  add_library(assay_cuda STATIC ${cuda_host} ${cuda_kernels} ${cuda}/device.cu)
  # The runtime is linked statically and opens the driver by itself, so the program starts on a machine without one.
  set_target_properties(assay_cuda PROPERTIES CUDA_ARCHITECTURES "${ASSAY_CUDA_ARCHITECTURES}" CUDA_STANDARD 20
                        CUDA_RUNTIME_LIBRARY Static CUDA_COMPILER_LAUNCHER "${CMAKE_CXX_COMPILER_LAUNCHER}")
  # -fmad=false is nvcc's -ffp-contract=off.
  set(nvcc_options -fmad=false -Xptxas=--register-usage-level=10 --expt-relaxed-constexpr --threads=0 $<$<BOOL:${ASSAY_WERROR}>:-Werror=all-warnings>)
  target_compile_options(assay_cuda PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${nvcc_options}>")
  set(has_cuda ON)
else()
  message(STATUS "Building without the CUDA back end, which needs nvcc 12.4 and CMake 3.25.2, or later ones")
  add_library(assay_cuda STATIC ${cuda}/absent.cc)
endif()
set_property(SOURCE ${cuda_kernels} ${cuda}/device.cu PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
assay_join(assay_cuda)
target_link_libraries(assay_cuda PUBLIC assay_backend)

if(NOT ASSAY_TESTS)
  return()
endif()

# The tests of training need these two of its files, which use none of the libraries that a bare GPU machine lacks.
add_library(assay_cuda_lessons OBJECT src/train/backward.cc src/train/lessons.cc)
target_link_libraries(assay_cuda_lessons PUBLIC assay_program)
target_compile_options(assay_cuda_lessons PRIVATE -O0)

if(has_cuda)
  assay_test(cuda "${cuda_tests}" assay_cuda assay_cuda_lessons)
  assay_tool(${cuda}/gpu_bench_tool.cc assay_cuda)
endif()

# The same sources, compiled for the host. Its fibers share one thread, so ThreadSanitizer has nothing to look at.
if(NOT ASSAY_SANITIZE STREQUAL "thread")
  file(GLOB emulation CONFIGURE_DEPENDS ${cuda}/emulation/*.cc)
  set(emulated_kernels "")
  foreach(kernel IN LISTS cuda_kernels)
    cmake_path(GET kernel STEM name)
    file(CONFIGURE OUTPUT emulated/${name}.cc CONTENT "#include \"${kernel}\"  // NOLINT(bugprone-suspicious-include)\n")
    list(APPEND emulated_kernels ${PROJECT_BINARY_DIR}/emulated/${name}.cc)
  endforeach()
  add_library(assay_cuda_emulated STATIC ${cuda_host} ${emulated_kernels} ${emulation})
  set_property(SOURCE ${emulated_kernels} ${emulation} PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
  assay_join(assay_cuda_emulated)
  target_link_libraries(assay_cuda_emulated PUBLIC assay_backend)
  target_compile_definitions(assay_cuda_emulated PUBLIC ASSAY_CUDA_EMULATION)
  # Device code views memory as whatever it likes.
  target_compile_options(assay_cuda_emulated PRIVATE -O1 -fno-strict-aliasing)
  assay_test(cuda_emulated "${cuda_tests}" assay_cuda_emulated assay_cuda_lessons)
endif()
