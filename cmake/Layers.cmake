# Enables a unity build of `target`, with one translation unit per source directory. This is several
# times faster, because shared templates are instantiated once. File-local names must be unique
# within a directory. -DCATAMOUNT_JOIN_SOURCES=OFF disables it.
function(catamount_enable_unity target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${CATAMOUNT_JOIN_SOURCES}
                                             UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    # A Highway source includes itself once per instruction set, so it is compiled separately.
    file(STRINGS ${source} includes_itself REGEX HWY_TARGET_INCLUDE LIMIT_COUNT 1)
    if(NOT includes_itself)
      cmake_path(GET source PARENT_PATH directory)
      cmake_path(RELATIVE_PATH directory BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
      string(MAKE_C_IDENTIFIER ${directory} group)
      set_property(SOURCE ${source} PROPERTY UNITY_GROUP ${group})
    endif()
  endforeach()
endfunction()

# catamount_layer(<name> [USES <layer>...] [PUBLIC <library>...] [PRIVATE <library>...])
#
# Builds the current directory as the static library catamount_<name>. Its headers are included as
# "<name>/file.h" through a symlink that is only on its dependents' include paths, so including a
# layer that is not listed under USES fails to compile.
function(catamount_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "USES;PUBLIC;PRIVATE")
  list(TRANSFORM arg_USES PREPEND catamount_)
  set(root ${PROJECT_BINARY_DIR}/layers/${name})
  file(MAKE_DIRECTORY ${root})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${root}/${name} SYMBOLIC)

  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
  add_library(catamount_${name} STATIC ${sources})
  catamount_enable_unity(catamount_${name})
  target_compile_features(catamount_${name} PUBLIC cxx_std_20)
  target_include_directories(catamount_${name} PUBLIC
    $<BUILD_INTERFACE:${root}> $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(catamount_${name} PUBLIC ${arg_USES} ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
endfunction()

# Lets `target` include each file under the current directory's assets/ as a string literal, by the
# name "assets/FILE.inc". In a page, @COMMON_HEAD@ stands for the shared styles and scripts.
function(catamount_embed_assets target)
  file(READ ${PROJECT_SOURCE_DIR}/src/server/assets/common.html COMMON_HEAD)
  file(GLOB assets RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} assets/*)
  foreach(asset IN LISTS assets)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${asset})
    file(READ ${asset} text)
    string(CONFIGURE "${text}" text @ONLY)
    file(CONFIGURE OUTPUT ${asset}.inc CONTENT "R\"asset(@text@)asset\"\n" @ONLY)
  endforeach()
  target_include_directories(${target} SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
endfunction()
