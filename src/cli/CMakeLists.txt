catamount_find_package(CLI11 libcli11-dev)
catamount_find_package(nlohmann_json nlohmann-json3-dev)
catamount_find_package(spdlog libspdlog-dev)
catamount_find_module(libzip libzip-dev)

# LINK_ONLY hides the internal headers of the compiler and the runtime: models are used only through
# the public API.
catamount_layer(cli USES base image scheduler server
  PRIVATE $<LINK_ONLY:catamount_compiler> CLI11::CLI11
          nlohmann_json::nlohmann_json PkgConfig::libzip spdlog::spdlog)
target_compile_definitions(catamount_cli PRIVATE CATAMOUNT_VERSION="${PROJECT_VERSION}")
catamount_embed_assets(catamount_cli)

add_executable(catamount $<TARGET_OBJECTS:catamount_cli>)
target_link_libraries(catamount PRIVATE catamount_cli)
set_target_properties(catamount PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
