if(ASSAY_TESTS)
  enable_testing()
  find_package(GTest REQUIRED)
  include(GoogleTest)
endif()

# assay_folder(NAME [PUBLIC libraries...] [PRIVATE libraries...] [TESTS libraries...])
#
# Makes src/NAME the library assay_NAME. A file's ending gives its role:
#   *_test.cc  a part of the GoogleTest program NAME_test
#   *_tool.cc  a program of its own, through which a Python test or a benchmark reaches the library
function(assay_folder name)
  cmake_parse_arguments(PARSE_ARGV 1 link "" "" "PUBLIC;PRIVATE;TESTS")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/${name}/*.cc)
  set(tests ${sources})
  set(tools ${sources})
  list(FILTER tests INCLUDE REGEX "_test\\.cc$")
  list(FILTER tools INCLUDE REGEX "_tool\\.cc$")
  list(FILTER sources EXCLUDE REGEX "(_test|_tool|/main)\\.cc$")

  add_library(assay_${name} STATIC ${sources})
  target_include_directories(assay_${name} PUBLIC src)
  target_link_libraries(assay_${name} PUBLIC ${link_PUBLIC} PRIVATE ${link_PRIVATE})
  if(NOT ASSAY_TESTS)
    return()
  endif()

  if(tests)
    add_executable(${name}_test ${tests})
    target_link_libraries(${name}_test PRIVATE assay_${name} ${link_TESTS} GTest::gtest_main)
    # Optimising test bodies costs more time than it gives back.
    target_compile_options(${name}_test PRIVATE -O1)
    gtest_discover_tests(${name}_test DISCOVERY_MODE PRE_TEST WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
                         PROPERTIES LABELS ${name} TIMEOUT 300)
  endif()
  foreach(source IN LISTS tools)
    cmake_path(GET source STEM tool)
    add_executable(${tool} ${source})
    target_link_libraries(${tool} PRIVATE assay_${name} ${link_TESTS})
  endforeach()
endfunction()
