function(add_packaging_test name how link expected)
  add_test(NAME packaging_${name}
           COMMAND ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR} -DBUILD=${PROJECT_BINARY_DIR}
                   -DWORK=${CMAKE_CURRENT_BINARY_DIR}/${name} -DCOMPILER=${CMAKE_CXX_COMPILER} -DHOW=${how} -DLINK=${link}
                   -P ${CMAKE_CURRENT_SOURCE_DIR}/check.cmake)
  set_tests_properties(packaging_${name} PROPERTIES PASS_REGULAR_EXPRESSION ${expected} COST 60)
endfunction()

add_packaging_test(installed find_package loomwork::loomwork "hello from outside, stored")
add_packaging_test(sqlite find_package loomwork::sqlite "hello from outside, stored")
add_packaging_test(header_only find_package loomwork::header_only "hello from outside, stored")
add_packaging_test(subdirectory add_subdirectory loomwork::loomwork "hello from outside")
add_packaging_test(fetched FetchContent loomwork::loomwork "hello from outside")
if(TARGET loomwork::spdlog)
  add_packaging_test(no_mixing find_package "loomwork::spdlog loomwork::header_only" "INTERFACE_LOOMWORK_CORE property")
endif()

file(GLOB_RECURSE headers ${PROJECT_SOURCE_DIR}/include/*.hpp)
list(FILTER headers EXCLUDE REGEX "/loomwork/(runtime|durable|journal|testing/store_conformance)/")  # Each takes seconds, for Asio.
if(NOT TARGET loomwork::spdlog)
  list(FILTER headers EXCLUDE REGEX "spdlog")
endif()
add_test(NAME headers_stand_alone COMMAND ${check_syntax} -w -DSPDLOG_FMT_EXTERNAL -x c++ ${headers})

set_tests_properties(headers_stand_alone PROPERTIES COST 90)

add_test(NAME core_header_is_light COMMAND ${check_syntax} -M -x c++ ${PROJECT_SOURCE_DIR}/include/loomwork/loomwork.hpp)
set_tests_properties(core_header_is_light PROPERTIES FAIL_REGULAR_EXPRESSION "boost/asio|spdlog/|nlohmann/")
