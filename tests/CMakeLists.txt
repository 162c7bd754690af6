find_package(Catch2 CONFIG REQUIRED)
find_package(nlohmann_json 3.11 CONFIG REQUIRED)

if(Catch2_VERSION VERSION_LESS 3)
  add_library(catch_main STATIC support/main.cpp)
  target_link_libraries(catch_main PUBLIC Catch2::Catch2)
  target_compile_options(catch_main PRIVATE -O0 -fno-sanitize=all)
else()
  add_library(catch_main ALIAS Catch2::Catch2WithMain)
endif()

set(core_sources
    activity/forms_test.cpp
    builder/builder_test.cpp
    codec/boost_types_test.cpp
    codec/codec_test.cpp
    codec/json_test.cpp
    crash/kill_test.cpp
    crash/store_faults_test.cpp
    data/variables_test.cpp
    durable/durability_cases_test.cpp
    durable/fixture_test.cpp
    durable/resumption_test.cpp
    durable/stored_promises_test.cpp
    durable/stored_values_test.cpp
    durable/strain_test.cpp
    durable/upkeep_test.cpp
    durable/versions_test.cpp
    engine/asio_test.cpp
    engine/blocks_in_doubt_test.cpp
    engine/children_test.cpp
    engine/engine_test.cpp
    engine/failure_test.cpp
    engine/retry_and_timeout_test.cpp
    engine/shutdown_test.cpp
    engine/signal_test.cpp
    machine/bpmn_shapes_test.cpp
    machine/property_test.cpp
    runtime/good_guest_test.cpp
    runtime/stress_test.cpp
    runtime/threads_test.cpp
    store/conformance_test.cpp
    store/faulty_store_test.cpp
    store/sqlite_disk_test.cpp
    store/sqlite_file_test.cpp
    store/sqlite_view_test.cpp)
if(CMAKE_CXX_FLAGS MATCHES "sanitize=thread")
  list(FILTER core_sources EXCLUDE REGEX "^(codec|machine)/")  # They start no thread.
endif()
if(TARGET loomwork::spdlog)
  list(APPEND core_sources engine/spdlog_test.cpp)
endif()

add_executable(crash_victim crash/victim.cpp)
loomwork_own_target(crash_victim)
target_include_directories(crash_victim PRIVATE .)
target_link_libraries(crash_victim PRIVATE loomwork::sqlite)
target_compile_options(crash_victim PRIVATE -O0)

add_executable(core_tests ${core_sources})
loomwork_own_target(core_tests)
target_include_directories(core_tests PRIVATE .)
target_link_libraries(core_tests PRIVATE loomwork::sqlite SQLite::SQLite3 nlohmann_json::nlohmann_json catch_main
                                         $<TARGET_NAME_IF_EXISTS:loomwork::spdlog>)
target_compile_definitions(core_tests PRIVATE CRASH_VICTIM="$<TARGET_FILE:crash_victim>"
                                              FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/durable/fixtures")
add_dependencies(core_tests crash_victim)
target_precompile_headers(core_tests PRIVATE support/story.hpp)
# The library under test is optimised; optimising the tests as well would triple the time that they take to build.
target_compile_options(core_tests PRIVATE -O0 -Wno-psabi)

# Most of the time that a test file takes to compile or lint goes on headers, so a folder's files are read as one.
set_target_properties(core_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP
                                            UNITY_BUILD_CODE_BEFORE_INCLUDE "// NOLINTNEXTLINE(*-suspicious-include)")
configure_file(.clang-tidy .clang-tidy COPYONLY)

foreach(source IN LISTS core_sources)
  cmake_path(GET source PARENT_PATH folder)
  set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${folder})
  cmake_path(GET source STEM name)
  add_test(NAME ${name} COMMAND core_tests --filenames-as-tags "[#${name}]")
  set_tests_properties(${name} PROPERTIES LABELS core)
endforeach()

# The longest go first, so that none is left running alone at the end.
set_tests_properties(store_faults_test durability_cases_test kill_test PROPERTIES COST 50)

# The same stories again, told of an engine with a store.
foreach(name IN ITEMS blocks_in_doubt_test builder_test children_test failure_test forms_test retry_and_timeout_test
                      signal_test variables_test)
  add_test(NAME ${name}_stored COMMAND core_tests --filenames-as-tags "[#${name}]~[in memory]")
  set_tests_properties(${name}_stored PROPERTIES LABELS core ENVIRONMENT LOOMWORK_TEST_STORE=1)
endforeach()

set(check_syntax ${CMAKE_CXX_COMPILER} -std=c++20 -fsyntax-only -I${PROJECT_SOURCE_DIR}/include -idirafter ${Boost_INCLUDE_DIRS})
if(TARGET loomwork_cli)
  add_subdirectory(cli)
endif()
add_subdirectory(compile_errors)
add_subdirectory(docs)
add_subdirectory(packaging)
