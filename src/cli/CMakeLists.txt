find_package(CLI11 2.1 CONFIG QUIET)
find_package(fmt 9 CONFIG QUIET)
find_package(nlohmann_json 3.11 CONFIG QUIET)

set(needed loomwork::sqlite CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json)
foreach(target IN LISTS needed)
  if(NOT TARGET ${target})
    message(STATUS "loomwork: ${target} was not found, so there is no loomwork command")
    return()
  endif()
endforeach()

add_executable(loomwork_cli inspect.cpp render.cpp main.cpp)
loomwork_own_target(loomwork_cli)
set_target_properties(loomwork_cli PROPERTIES OUTPUT_NAME loomwork)
target_link_libraries(loomwork_cli PRIVATE ${needed})
# Parsing a command line takes no time, and optimising CLI11 takes much.
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0
                                                COMPILE_DEFINITIONS LOOMWORK_CLI_VERSION="${PROJECT_VERSION}")
