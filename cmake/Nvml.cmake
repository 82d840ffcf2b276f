# NVML's header, and never its library: the program opens that at run time, and so starts on a machine without one.
find_path(NVML_INCLUDE_DIR nvml.h PATH_SUFFIXES targets/${CMAKE_SYSTEM_PROCESSOR}-linux/include REQUIRED)
target_include_directories(assay_telemetry SYSTEM PRIVATE ${NVML_INCLUDE_DIR})

if(NOT ASSAY_TESTS)
  return()
endif()

# nvml_new/ and nvml_old/ each hold a libnvidia-ml.so.1, which a test puts on LD_LIBRARY_PATH.
foreach(driver nvml_new nvml_old)
  add_library(${driver} SHARED src/telemetry/nvml_stand_in.cc)
  target_include_directories(${driver} SYSTEM PRIVATE ${NVML_INCLUDE_DIR})
  target_compile_options(${driver} PRIVATE -O0)
  set_target_properties(${driver} PROPERTIES OUTPUT_NAME nvidia-ml SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${driver})
endforeach()
target_compile_definitions(nvml_old PRIVATE ASSAY_OLD_DRIVER)
