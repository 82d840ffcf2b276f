# The readers of training logs. protobuf-c decodes TensorBoard's events: its runtime is one small library, where
# libprotobuf would add dozens to every start of `assay`.
pkg_check_modules(protobuf_c REQUIRED IMPORTED_TARGET libprotobuf-c)
find_package(Crc32c REQUIRED)
find_program(PROTOC_PROGRAM protoc REQUIRED)
find_program(PROTOC_C_PLUGIN protoc-gen-c REQUIRED)

set(event_proto ${PROJECT_SOURCE_DIR}/src/runlog/formats/event.proto)
set(event_folder ${PROJECT_BINARY_DIR}/event_messages)
file(MAKE_DIRECTORY ${event_folder})
add_custom_command(
  OUTPUT ${event_folder}/event.pb-c.c ${event_folder}/event.pb-c.h
  COMMAND ${PROTOC_PROGRAM} --plugin=${PROTOC_C_PLUGIN} --c_out=${event_folder}
          --proto_path=${PROJECT_SOURCE_DIR}/src/runlog/formats ${event_proto}
  DEPENDS ${event_proto})
# The generated C is valid C++, so the project needs no second compiler.
set_source_files_properties(${event_folder}/event.pb-c.c PROPERTIES LANGUAGE CXX COMPILE_OPTIONS -w)
add_library(assay_event_messages STATIC ${event_folder}/event.pb-c.c)
target_include_directories(assay_event_messages SYSTEM PUBLIC ${event_folder})
target_link_libraries(assay_event_messages PUBLIC PkgConfig::protobuf_c)

assay_folder(runlog HOT PUBLIC assay_base PRIVATE assay_event_messages Crc32c::crc32c TESTS GTest::gmock)
