# Runs the generated CUDA source on an emulator. Sanitizers do not follow its fibers.
if(CATAMOUNT_SANITIZE)
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX [[_test\.cc$]])
add_library(cuda_emulator STATIC ${sources})
catamount_enable_unity(cuda_emulator)
target_include_directories(cuda_emulator PUBLIC ..)
target_link_libraries(cuda_emulator PUBLIC catamount_backends)
target_compile_definitions(cuda_emulator PRIVATE CXX_COMPILER="${CMAKE_CXX_COMPILER}")

add_executable(cuda_test kernels_test.cc ../backends/harness.cc)
target_link_libraries(cuda_test PRIVATE cuda_emulator GTest::gmock_main)
target_compile_options(cuda_test PRIVATE -O0)
add_dependencies(test_programs cuda_test)
add_test(NAME cuda COMMAND cuda_test --gtest_brief=1)
