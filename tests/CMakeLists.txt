catamount_find_package(GTest "libgtest-dev libgmock-dev" CONFIG)

add_custom_target(test_programs)

# Builds tests/<layer>/*.cc as the program <layer>_test. Further arguments are libraries.
function(catamount_test layer)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${layer}/*.cc)
  add_executable(${layer}_test ${sources})
  catamount_enable_unity(${layer}_test)
  target_include_directories(${layer}_test PRIVATE .)
  target_link_libraries(${layer}_test PRIVATE catamount_${layer} GTest::gmock_main ${ARGN})
  # Tests spend their time in the libraries; optimising their own code would only slow the build.
  target_compile_options(${layer}_test PRIVATE -O0)
  add_dependencies(test_programs ${layer}_test)
  add_test(NAME ${layer} COMMAND ${layer}_test --gtest_brief=1)
endfunction()

catamount_test(base)
catamount_find_module(libwebpmux libwebp-dev)
catamount_test(image PkgConfig::libhwy PkgConfig::libjpeg PkgConfig::libpng PkgConfig::libwebpmux)
catamount_test(graph)
catamount_test(formats catamount_schemas)
catamount_test(passes)
catamount_test(cores)
catamount_test(backends)
# Sanitizers report false positives in the OpenCL driver and cannot see the kernels, which Oclgrind
# checks instead. PoCL compiles slowly, so this is a sample; `make check-kernels` runs every test.
if(NOT CATAMOUNT_SANITIZE)
  string(JOIN : opencl_sample
    OnDevice.* Concat.* Broadcast.* Pool.* Softmax.* Quantize.Rounds* IntegerConv.TensorsStay*
    Partition.Random* -OnDevice.EveryF32* OnDevice.EveryAttention* OnDevice.HalfIsAccurate*)
  add_test(NAME backends_opencl
           COMMAND backends_test --gtest_brief=1 --gtest_filter=${opencl_sample})
  set_tests_properties(backends_opencl PROPERTIES ENVIRONMENT CATAMOUNT_TEST_DEVICE=opencl)
endif()
add_subdirectory(cuda)
add_subdirectory(microbenchmarks)
catamount_test(runtime PkgConfig::libpng)
catamount_test(compiler)
catamount_test(scheduler catamount_runtime)
catamount_test(server catamount_runtime PkgConfig::libpng)

# races_test runs the tests in which threads share models, under ThreadSanitizer. Only the layers
# that synchronize are instrumented, so it builds much faster than the tsan preset.
file(GLOB sources CONFIGURE_DEPENDS
  scheduler/*.cc server/*.cc runtime/graphs.cc runtime/sharing_test.cc)
add_executable(races_test EXCLUDE_FROM_ALL ${sources})
target_include_directories(races_test PRIVATE .)
target_link_libraries(races_test PRIVATE
  catamount_server catamount_runtime GTest::gmock_main PkgConfig::libpng)
target_link_options(races_test PRIVATE -fsanitize=thread)
set(instrumented races_test)
foreach(layer base cores runtime scheduler server)
  get_target_property(sources catamount_${layer} SOURCES)
  list(FILTER sources INCLUDE REGEX [[\.cc$]])
  add_library(races_${layer} OBJECT EXCLUDE_FROM_ALL ${sources})
  target_include_directories(races_${layer} SYSTEM PRIVATE
    $<TARGET_PROPERTY:catamount_${layer},INCLUDE_DIRECTORIES>)
  target_compile_definitions(races_${layer} PRIVATE
    $<TARGET_PROPERTY:catamount_${layer},COMPILE_DEFINITIONS>)
  add_dependencies(races_${layer} catamount_${layer})
  target_link_libraries(races_test PRIVATE races_${layer})
  list(APPEND instrumented races_${layer})
endforeach()
foreach(target IN LISTS instrumented)
  catamount_enable_unity(${target})
  target_compile_options(${target} PRIVATE -fsanitize=thread -O0 -g1)
  # clang-tidy checks these sources in their own targets.
  set_target_properties(${target} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endforeach()

# The fuzzer. Without CATAMOUNT_FUZZ it is linked with the ordinary libraries, which needs no second
# build. It then has no coverage feedback, and AddressSanitizer checks only calls such as memcpy.
file(GLOB sources CONFIGURE_DEPENDS fuzz/*.cc)
add_executable(fuzzer EXCLUDE_FROM_ALL ${sources})
catamount_enable_unity(fuzzer)
target_sources(fuzzer PRIVATE ${PROJECT_SOURCE_DIR}/src/cli/npy.cc)
target_include_directories(fuzzer PRIVATE . ${PROJECT_BINARY_DIR}/layers/cli)
target_include_directories(fuzzer SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/src/runtime)
target_link_libraries(fuzzer PRIVATE catamount_compiler catamount_server
  /usr/lib/llvm-19/lib/libFuzzer.a)
target_link_options(fuzzer PRIVATE -fsanitize=address)
if(NOT CATAMOUNT_FUZZ)
  target_compile_options(fuzzer PRIVATE -O0)
endif()
