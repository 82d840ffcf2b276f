if(ASSAY_TESTS)
  enable_testing()
  find_package(GTest REQUIRED)
  include(GoogleTest)
  add_custom_target(cpp_tests)
endif()

# Compiles the sources of each directory of a target as one unit. Most of a small file's time goes to the same headers and
# templates as its neighbours', so this saves most of the build. A source with compile options of its own stays apart.
function(assay_join target)
  if(NOT ASSAY_UNITY)
    return()
  endif()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  # GCC takes each included source for a header, where a member of a file-local type would be a fault.
  target_compile_options(${target} PRIVATE $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH directory)
    cmake_path(GET directory FILENAME group)
    set_property(SOURCE ${source} PROPERTY UNITY_GROUP ${group})
  endforeach()
endfunction()

# The GoogleTest program NAME_test. The arguments after `sources` are its libraries.
function(assay_test name sources)
  add_executable(${name}_test ${sources})
  target_link_libraries(${name}_test PRIVATE ${ARGN} GTest::gtest_main)
  target_compile_options(${name}_test PRIVATE -O0)
  assay_join(${name}_test)
  add_dependencies(cpp_tests ${name}_test)
  # A parameter that has no printer would put its bytes, addresses included, into the test's name.
  gtest_discover_tests(${name}_test DISCOVERY_MODE PRE_TEST WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} TEST_PREFIX ${name}.
                       NO_PRETTY_VALUES PROPERTIES LABELS ${name} TIMEOUT 600)
endfunction()

function(assay_tool source)
  cmake_path(GET source STEM tool)
  add_executable(${tool} ${source})
  target_compile_options(${tool} PRIVATE -O0)
  target_link_libraries(${tool} PRIVATE ${ARGN})
endfunction()

# assay_folder(NAME [HOT] [PUBLIC libraries...] [PRIVATE libraries...] [TESTS libraries...])
#
# Makes src/NAME the library assay_NAME. A file's ending gives its role:
#   *_test.cc      a part of the GoogleTest program NAME_test
#   *_tool.cc      a program of its own, through which a Python test or a benchmark reaches the library
#   *_stand_in.cc  a library that tests load in the place of a real one; it is built elsewhere
#
# Only a HOT folder, which runs for every token, is fully optimised. The others are mostly JSON and HTTP templates,
# for which -O3 doubles the build time and buys nothing that a user could notice.
function(assay_folder name)
  cmake_parse_arguments(PARSE_ARGV 1 link "HOT" "" "PUBLIC;PRIVATE;TESTS")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/${name}/*.cc)
  list(FILTER sources EXCLUDE REGEX "/src/backend/cuda/") # Cuda.cmake has these.
  set(tests ${sources})
  set(tools ${sources})
  list(FILTER tests INCLUDE REGEX "_test\\.cc$")
  list(FILTER tools INCLUDE REGEX "_tool\\.cc$")
  list(FILTER sources EXCLUDE REGEX "(_test|_tool|_stand_in|/main)\\.cc$")

  add_library(assay_${name} STATIC ${sources})
  assay_join(assay_${name})
  target_include_directories(assay_${name} PUBLIC src)
  target_link_libraries(assay_${name} PUBLIC ${link_PUBLIC} PRIVATE ${link_PRIVATE})
  if(NOT link_HOT)
    target_compile_options(assay_${name} PRIVATE $<$<CONFIG:Release>:-O1>)
  endif()
  if(NOT ASSAY_TESTS)
    return()
  endif()

  if(tests)
    assay_test(${name} "${tests}" assay_${name} ${link_TESTS})
  endif()
  foreach(source IN LISTS tools)
    assay_tool(${source} assay_${name} ${link_TESTS})
  endforeach()
endfunction()
