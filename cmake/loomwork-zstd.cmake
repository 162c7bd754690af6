# Makes the target loomwork_zstd, if zstd is found. Its own CMake package is missing from some distributions.
if(NOT TARGET loomwork_zstd)
  find_path(LOOMWORK_ZSTD_INCLUDE_DIR zstd.h)
  find_library(LOOMWORK_ZSTD_LIBRARY zstd)
  if(LOOMWORK_ZSTD_INCLUDE_DIR AND LOOMWORK_ZSTD_LIBRARY)
    add_library(loomwork_zstd UNKNOWN IMPORTED GLOBAL)
    set_target_properties(loomwork_zstd PROPERTIES IMPORTED_LOCATION "${LOOMWORK_ZSTD_LIBRARY}"
                                                   INTERFACE_INCLUDE_DIRECTORIES "${LOOMWORK_ZSTD_INCLUDE_DIR}")
  endif()
endif()
