# Defines Catamount::runtime and Catamount::compiler. They are static, so their libraries are found too.

include(CMakeFindDependencyMacro)
find_dependency(FlatBuffers CONFIG)
find_dependency(fmt)
find_dependency(nlohmann_json)
find_dependency(PkgConfig)
find_dependency(Protobuf)
find_dependency(Threads)

foreach(module hwloc libgif libhwy libisal libjpeg libpng libutf8proc libwebp libwebpdemux libxxhash
               zlib)
  pkg_check_modules(${module} QUIET IMPORTED_TARGET ${module})
  if(NOT ${module}_FOUND)
    set(Catamount_FOUND FALSE)
    set(Catamount_NOT_FOUND_MESSAGE "pkg-config does not find ${module}, which Catamount needs.")
    return()
  endif()
endforeach()

include(${CMAKE_CURRENT_LIST_DIR}/CatamountTargets.cmake)
