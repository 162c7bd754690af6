include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/loomwork)

install(DIRECTORY include/loomwork TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)
install(TARGETS loomwork loomwork_header_only EXPORT loomwork-core)
install(EXPORT loomwork-core NAMESPACE loomwork:: DESTINATION ${package_dir})

# Each optional part has a file of its own, which the package reads only where the part's dependencies are found.
foreach(part IN ITEMS spdlog sqlite)
  if(TARGET loomwork_${part})
    install(TARGETS loomwork_${part} EXPORT loomwork-${part})
    install(EXPORT loomwork-${part} NAMESPACE loomwork:: DESTINATION ${package_dir})
  endif()
endforeach()
if(TARGET loomwork_cli)
  install(TARGETS loomwork_cli)
endif()

write_basic_package_version_file(loomwork-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/loomwork-config.cmake cmake/loomwork-zstd.cmake
              ${PROJECT_BINARY_DIR}/loomwork-config-version.cmake DESTINATION ${package_dir})
