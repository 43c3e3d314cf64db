catamount_find_module(libhwy libhwy-dev)

find_path(OPENCL_HEADERS CL/cl.h)
if(NOT OPENCL_HEADERS)
  catamount_report_missing(OpenCL opencl-c-headers)
endif()

# The GPUs' drivers and libraries are loaded on demand, so none is linked.
catamount_layer(backends USES graph cores PRIVATE PkgConfig::libhwy ${CMAKE_DL_LIBS})
target_include_directories(catamount_backends SYSTEM PRIVATE ${OPENCL_HEADERS})

# Kernels keep their tiles in registers only if -O3 fully unrolls their fixed loops. Use-after-scope
# checks on each of those registers would make a sanitized build several times longer.
file(GLOB kernels CONFIGURE_DEPENDS cpu/kernels/*.cc)
if(CATAMOUNT_FUZZ)
  # With all checks inlined, Clang needs minutes for each kernel. Only the heap checks are kept.
  set_property(SOURCE ${kernels} PROPERTY COMPILE_OPTIONS -fno-sanitize=undefined,fuzzer-no-link
               -fsanitize-address-outline-instrumentation -mllvm=-asan-stack=0
               -fno-sanitize-address-use-after-scope -U_GLIBCXX_ASSERTIONS -g0)
elseif(CATAMOUNT_SANITIZE)
  set_property(SOURCE ${kernels} PROPERTY COMPILE_OPTIONS -fno-sanitize-address-use-after-scope)
else()
  set_property(SOURCE ${kernels} PROPERTY COMPILE_OPTIONS -O3)
endif()

# Highway marks its NEON types as needing this extension, so containers of them compile only with
# it. No kernel uses its instructions.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  set_property(SOURCE ${kernels} APPEND PROPERTY COMPILE_OPTIONS -march=armv8-a+crypto)
endif()
