find_package(benchmark CONFIG REQUIRED)
find_package(fmt CONFIG REQUIRED)
find_package(nlohmann_json 3.11 CONFIG REQUIRED)
find_package(TBB CONFIG QUIET)
find_path(TASKFLOW_INCLUDE_DIR taskflow/taskflow.hpp HINTS ${PROJECT_SOURCE_DIR}/build/peers/include)

add_executable(loomwork_bench main.cpp engine.cpp features.cpp footprint.cpp compile_time.cpp
                              stored/bare_sqlite.cpp stored/encoding.cpp stored/rates.cpp stored/sizes.cpp)
loomwork_own_target(loomwork_bench)
target_link_libraries(loomwork_bench PRIVATE loomwork::sqlite SQLite::SQLite3 benchmark::benchmark fmt::fmt
                                             nlohmann_json::nlohmann_json)

set(compile "'${CMAKE_CXX_COMPILER}' -std=c++20 -O2 -c -o /dev/null")
set(smallest "${CMAKE_CURRENT_SOURCE_DIR}/smallest")
set_property(SOURCE compile_time.cpp APPEND PROPERTY COMPILE_DEFINITIONS
             "COMPILE_LOOMWORK=\"${compile} '-I${PROJECT_SOURCE_DIR}/include' '-I${Boost_INCLUDE_DIRS}' '${smallest}/loomwork.cpp'\"")

if(TASKFLOW_INCLUDE_DIR)
  target_sources(loomwork_bench PRIVATE peers/taskflow.cpp)
  target_include_directories(loomwork_bench SYSTEM PRIVATE ${TASKFLOW_INCLUDE_DIR})
  target_compile_definitions(loomwork_bench PRIVATE HAS_TASKFLOW)
  set_property(SOURCE compile_time.cpp APPEND PROPERTY COMPILE_DEFINITIONS
               "COMPILE_TASKFLOW=\"${compile} '-I${TASKFLOW_INCLUDE_DIR}' '${smallest}/taskflow.cpp'\"")
endif()
if(TBB_FOUND)
  target_sources(loomwork_bench PRIVATE peers/tbb.cpp)
  target_link_libraries(loomwork_bench PRIVATE TBB::tbb)
  target_compile_definitions(loomwork_bench PRIVATE HAS_TBB)
endif()
