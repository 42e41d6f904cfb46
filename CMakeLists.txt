# Builds the benchmark alone: cmake -B build -DLIBFABRIC_ROOT=DIR
# The harness calls the compiler itself, so that nodes need no CMake.
cmake_minimum_required(VERSION 3.13)
project(fabdiff C)

set(LIBFABRIC_ROOT "" CACHE PATH "libfabric's prefix; empty for the system's")
option(FABDIFF_TESTS "Build the cmocka tests" OFF)
option(FABDIFF_WERROR "Treat warnings as errors" OFF)
option(FABDIFF_SANITIZE "Build with ASan and UBSan" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)

if(LIBFABRIC_ROOT)
  set(only_there PATHS ${LIBFABRIC_ROOT} NO_DEFAULT_PATH)
endif()
find_path(LIBFABRIC_INCLUDE_DIR rdma/fabric.h ${only_there} PATH_SUFFIXES include)
find_library(LIBFABRIC_LIBRARY NAMES fabric libfabric.so.1 ${only_there}
  PATH_SUFFIXES lib lib64 lib/${CMAKE_LIBRARY_ARCHITECTURE} src/.libs)
if(NOT LIBFABRIC_INCLUDE_DIR OR NOT LIBFABRIC_LIBRARY)
  message(FATAL_ERROR "No libfabric with headers found. Set -DLIBFABRIC_ROOT to "
    "its prefix, and -DLIBFABRIC_INCLUDE_DIR if the headers are elsewhere.")
endif()

add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes
  -Wmissing-prototypes -Wformat=2 $<$<BOOL:${FABDIFF_WERROR}>:-Werror>)
include_directories(bench)
include_directories(SYSTEM ${LIBFABRIC_INCLUDE_DIR})

# Declared before the sanitizers: they are preloaded into programs built without.
file(GLOB tap_sources CONFIGURE_DEPENDS bench/tap/*.c)
add_library(fabdiff-tap SHARED ${tap_sources})
set_target_properties(fabdiff-tap PROPERTIES C_VISIBILITY_PRESET hidden)
target_link_libraries(fabdiff-tap ${CMAKE_DL_LIBS} pthread)
add_library(fabdiff-clock SHARED bench/clock/clock.c)
file(GLOB witness_sources CONFIGURE_DEPENDS bench/witness/*.c)
# Only the harness links the witness, since it knows the ABIs of the library under test.
add_library(fabdiff-witness OBJECT ${witness_sources})
target_compile_options(fabdiff-witness PRIVATE "-DABIS(X)=X(1,0)")

if(FABDIFF_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
endif()

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS bench/*.c)
list(FILTER core_sources EXCLUDE REGEX "/bench/(main\\.c|(agent|clock|no_efa|tap|witness)/[^/]*)$")
add_library(core STATIC ${core_sources})
target_link_libraries(core ${LIBFABRIC_LIBRARY} ${CMAKE_DL_LIBS} pthread rt)

add_executable(fabdiff-bench bench/main.c)
# What libfabric itself needs may be on the compute nodes only.
target_link_libraries(fabdiff-bench core -Wl,--allow-shlib-undefined)

file(GLOB agent_sources CONFIGURE_DEPENDS bench/agent/*.c)
add_executable(fabdiff-agent ${agent_sources})

install(TARGETS fabdiff-bench fabdiff-tap fabdiff-clock
  RUNTIME DESTINATION bin LIBRARY DESTINATION lib)

if(FABDIFF_TESTS)
  enable_testing()
  add_subdirectory(tests/c)
endif()
