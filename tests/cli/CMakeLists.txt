if(NOT TARGET loomwork_cli)
  return()
endif()

add_executable(cli_tests cli_test.cpp)
loomwork_own_target(cli_tests)
target_include_directories(cli_tests PRIVATE ..)
target_link_libraries(cli_tests PRIVATE loomwork::sqlite SQLite::SQLite3 nlohmann_json::nlohmann_json catch_main)
target_compile_options(cli_tests PRIVATE -O0 -Wno-psabi)
target_compile_definitions(cli_tests PRIVATE LOOMWORK_COMMAND="$<TARGET_FILE:loomwork_cli>"
                                             LOOMWORK_ORDER_CLOSE="$<TARGET_FILE:order_close>")
add_dependencies(cli_tests loomwork_cli order_close)

# Apart, so that the example's five seconds of sleep overlap with other tests.
add_test(NAME cli_test COMMAND cli_tests "~[order_close]")
add_test(NAME example_order_close_goes_on COMMAND cli_tests "[order_close]")
