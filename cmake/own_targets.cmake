# Settings for loomwork's own targets. None of them reaches a host's.

function(loomwork_own_target target)
  set_target_properties(${target} PROPERTIES CXX_EXTENSIONS OFF CXX_SCAN_FOR_MODULES OFF)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wpedantic -Wconversion -Wsign-conversion
                                           $<$<BOOL:${LOOMWORK_WERROR}>:-Werror>)
endfunction()

function(loomwork_library target)
  loomwork_own_target(${target})
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON VERSION ${PROJECT_VERSION}
                                             SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
endfunction()

# Gives a target the same name, loomwork::<name>, in the build tree and once installed.
function(loomwork_export_as target name)
  add_library(loomwork::${name} ALIAS ${target})
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
endfunction()

# What the two forms of the core share. CMake refuses a program that links both, as their LOOMWORK_CORE differs.
function(loomwork_core target scope name form)
  target_include_directories(${target} ${scope} $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                                $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_compile_features(${target} ${scope} cxx_std_20)
  target_link_libraries(${target} ${scope} Boost::headers Threads::Threads loomwork_zstd)
  set_target_properties(${target} PROPERTIES INTERFACE_LOOMWORK_CORE ${form} COMPATIBLE_INTERFACE_STRING LOOMWORK_CORE)
  loomwork_export_as(${target} ${name})
endfunction()
