set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

find_program(CCACHE_PROGRAM ccache)
if(CCACHE_PROGRAM)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE_PROGRAM})
endif()

# The exactness rule needs -ffp-contract=off: a multiply and an add fuse only where the source says so.
# Designated initialisers leave out fields on purpose.
set(cxx_options -ffp-contract=off -Wall -Wextra -Wshadow -Wno-missing-field-initializers)
if(ASSAY_WERROR)
  list(APPEND cxx_options -Werror)
endif()
if(ASSAY_SANITIZE)
  list(APPEND cxx_options -fsanitize=${ASSAY_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${ASSAY_SANITIZE})
  add_compile_definitions(ASSAY_ONE_SIMD_TARGET)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${cxx_options}>")
