catamount_find_module(libcurl libcurl4-openssl-dev)
catamount_find_module(libmicrohttpd libmicrohttpd-dev)
catamount_find_module(prometheus-cpp-core prometheus-cpp-dev)
catamount_find_package(nlohmann_json nlohmann-json3-dev)

# LINK_ONLY hides the runtime's internal headers: models are used only through the public API.
catamount_layer(server USES base scheduler
  PUBLIC nlohmann_json::nlohmann_json
  PRIVATE $<LINK_ONLY:catamount_runtime> PkgConfig::prometheus-cpp-core)
target_compile_definitions(catamount_server PRIVATE CATAMOUNT_VERSION="${PROJECT_VERSION}")

# These two are loaded with dlopen. Linking them, with their TLS dependencies, would triple the
# startup time of every subcommand.
target_include_directories(catamount_server SYSTEM PRIVATE
  ${libcurl_INCLUDE_DIRS} ${libmicrohttpd_INCLUDE_DIRS})

catamount_embed_assets(catamount_server)
