find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_package(nanobind CONFIG QUIET)
if(NOT nanobind_FOUND)
  message(FATAL_ERROR
          "nanobind was not found. Install it with: ${Python_EXECUTABLE} -m pip install nanobind")
endif()

nanobind_add_module(catamount_python NB_SUPPRESS_WARNINGS src/convert.cc src/module.cc
                    src/operators.cc)
target_link_libraries(catamount_python PRIVATE catamount_base $<LINK_ONLY:catamount_compiler>)
target_compile_definitions(catamount_python PRIVATE CATAMOUNT_VERSION="${PROJECT_VERSION}")

# Makes the build directory an importable package: the module, and symlinks to the Python files.
set(package ${CMAKE_CURRENT_BINARY_DIR}/catamount)
set_target_properties(catamount_python PROPERTIES OUTPUT_NAME _core
                                                  LIBRARY_OUTPUT_DIRECTORY ${package})
file(MAKE_DIRECTORY ${package})
file(GLOB files CONFIGURE_DEPENDS catamount/*.py)
foreach(file IN LISTS files)
  cmake_path(GET file FILENAME name)
  file(CREATE_LINK ${file} ${package}/${name} SYMBOLIC)
endforeach()
