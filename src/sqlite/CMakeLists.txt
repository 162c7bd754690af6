add_library(loomwork_sqlite backup.cpp connection.cpp files.cpp format.cpp snapshot.cpp sqlite_store.cpp writer.cpp)
loomwork_library(loomwork_sqlite)
target_link_libraries(loomwork_sqlite PUBLIC loomwork PRIVATE SQLite::SQLite3)
loomwork_export_as(loomwork_sqlite sqlite)
