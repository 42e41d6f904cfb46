find_library(CMOCKA_LIBRARY cmocka REQUIRED)

file(GLOB unit_tests CONFIGURE_DEPENDS test_*.c)
foreach(source ${unit_tests})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} core ${CMOCKA_LIBRARY})
  add_test(NAME ${name} COMMAND ${name})
endforeach()

# pytest or the harness builds these; here they get warnings and clang-tidy.
file(GLOB fixtures CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/support/c/*.c
  ${PROJECT_SOURCE_DIR}/reproducer/*.c)
add_library(checked_only OBJECT ${fixtures}
  ${PROJECT_SOURCE_DIR}/bench/no_efa/no_efa.c)
target_compile_definitions(checked_only PRIVATE FAULTS="" REAL_LIBFABRIC="")
