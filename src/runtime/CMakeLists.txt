catamount_find_package(FlatBuffers libflatbuffers-dev CONFIG)
find_program(FLATC flatc)
if(NOT FLATC)
  catamount_report_missing(flatc flatbuffers-compiler)
endif()

add_custom_command(OUTPUT artifact_generated.h DEPENDS artifact.fbs VERBATIM
                   COMMAND ${FLATC} --cpp --scoped-enums --reflect-types
                           ${CMAKE_CURRENT_SOURCE_DIR}/artifact.fbs)

catamount_layer(runtime USES backends image PRIVATE flatbuffers::flatbuffers)
target_sources(catamount_runtime PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/artifact_generated.h)
target_include_directories(catamount_runtime SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
