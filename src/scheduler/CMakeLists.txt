# LINK_ONLY hides the runtime's internal headers: models are used only through the public API.
catamount_layer(scheduler USES base PRIVATE $<LINK_ONLY:catamount_runtime>)

# System headers are always on the include path, so those of HTTP and JSON are shadowed by stubs
# that fail to compile. Each of nlohmann's headers includes abi_macros.hpp.
foreach(header curl/curl.h microhttpd.h nlohmann/detail/abi_macros.hpp)
  file(CONFIGURE OUTPUT forbidden/${header}
    CONTENT "#error The scheduler is transport-neutral and must not include ${header}\n")
endforeach()
target_include_directories(catamount_scheduler PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/forbidden)
