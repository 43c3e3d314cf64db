catamount_find_module(libisal libisal-dev)
catamount_find_package(Protobuf "libprotobuf-dev protobuf-compiler")
catamount_find_package(nlohmann_json nlohmann-json3-dev)
if(NOT TARGET protobuf::protoc)
  catamount_report_missing(protoc protobuf-compiler)
endif()

# Caffe's text format needs the full runtime, which registers schemas by their paths and packages.
# Ours are our own, so they cannot clash with those of another library in the same process.
catamount_layer(formats USES graph
  PRIVATE PkgConfig::libisal protobuf::libprotobuf nlohmann_json::nlohmann_json)

set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
file(GLOB_RECURSE schemas CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.proto)
foreach(schema IN LISTS schemas)
  cmake_path(REMOVE_EXTENSION schema OUTPUT_VARIABLE stem)
  add_custom_command(
    OUTPUT ${generated}/${stem}.pb.h ${generated}/${stem}.pb.cc
    COMMAND protobuf::protoc --cpp_out=${generated} -I${CMAKE_CURRENT_SOURCE_DIR} ${schema}
    DEPENDS ${schema})
  target_sources(catamount_formats PRIVATE ${generated}/${stem}.pb.cc)
endforeach()
target_include_directories(catamount_formats SYSTEM PRIVATE ${generated})

# For the tests, which write models with the same schema.
add_library(catamount_schemas INTERFACE)
target_include_directories(catamount_schemas SYSTEM INTERFACE ${generated})
target_link_libraries(catamount_schemas INTERFACE protobuf::libprotobuf)
