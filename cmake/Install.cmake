# What goes into a wheel, and what `cmake --install` puts under a prefix.

if(SKBUILD)
  install(TARGETS catamount_python LIBRARY DESTINATION catamount)
  install(TARGETS catamount RUNTIME DESTINATION catamount/bin)
  install(FILES python/_catamount_command.py DESTINATION .)
  return()
endif()

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)
set(package_directory ${CMAKE_INSTALL_LIBDIR}/cmake/Catamount)

install(TARGETS catamount)
install(DIRECTORY include/catamount TYPE INCLUDE)
foreach(layer base graph formats passes cores backends image runtime compiler)
  set_target_properties(catamount_${layer} PROPERTIES EXPORT_NAME ${layer})
  install(TARGETS catamount_${layer} EXPORT CatamountTargets
          INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
endforeach()
install(EXPORT CatamountTargets NAMESPACE Catamount:: DESTINATION ${package_directory})

write_basic_package_version_file(CatamountConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/CatamountConfig.cmake ${PROJECT_BINARY_DIR}/CatamountConfigVersion.cmake
        DESTINATION ${package_directory})
