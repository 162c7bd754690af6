# A host's project, which takes loomwork in the way that HOW names and links the targets in LINK.
cmake_minimum_required(VERSION 3.21)
project(consumer CXX)

set(flags_before "${CMAKE_CXX_FLAGS} ${CMAKE_BUILD_TYPE} ${CMAKE_CXX_STANDARD}")
if(HOW STREQUAL "find_package")
  find_package(loomwork 0.1 REQUIRED)
elseif(HOW STREQUAL "add_subdirectory")
  add_subdirectory(${FROM} loomwork EXCLUDE_FROM_ALL)
else()
  include(FetchContent)
  FetchContent_Declare(loomwork GIT_REPOSITORY ${FROM} GIT_TAG main)
  FetchContent_MakeAvailable(loomwork)
endif()

if(NOT flags_before STREQUAL "${CMAKE_CXX_FLAGS} ${CMAKE_BUILD_TYPE} ${CMAKE_CXX_STANDARD}")
  message(FATAL_ERROR "loomwork changed the host's flags")
endif()
if(TARGET core_tests OR TARGET order_close OR TARGET loomwork_bench)
  message(FATAL_ERROR "loomwork brought its own tests, examples or benchmarks")
endif()

# Two files, so that a header-only definition that is not inline fails to link.
add_executable(consumer main.cpp greeting.cpp)
separate_arguments(LINK)
target_link_libraries(consumer PRIVATE ${LINK})
file(GENERATE OUTPUT options.txt CONTENT "$<TARGET_PROPERTY:consumer,COMPILE_OPTIONS>")
