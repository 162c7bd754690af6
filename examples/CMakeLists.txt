add_executable(order_close order_close/main.cpp)
add_executable(approval approval.cpp)
add_executable(trip_saga trip_saga.cpp)
add_executable(dag dag.cpp)

foreach(example IN ITEMS order_close approval trip_saga dag)
  loomwork_own_target(${example})
  target_link_libraries(${example} PRIVATE loomwork::loomwork)
endforeach()

if(TARGET loomwork::sqlite)
  target_link_libraries(order_close PRIVATE loomwork::sqlite)
  target_compile_definitions(order_close PRIVATE ORDER_CLOSE_HAS_SQLITE)
endif()
