# Finds system libraries. A missing one stops CMake with the line that installs it.

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)

function(catamount_report_missing what debian_package)
  message(FATAL_ERROR "${what} was not found. Install it with: apt-get install ${debian_package}")
endfunction()

# Finds a library that ships a CMake package. Further arguments go to find_package.
macro(catamount_find_package name debian_package)
  find_package(${name} ${ARGN} QUIET)
  if(NOT ${name}_FOUND)
    catamount_report_missing(${name} "${debian_package}")
  endif()
endmacro()

# Finds a library through pkg-config, as the target PkgConfig::<module>.
macro(catamount_find_module module debian_package)
  pkg_check_modules(${module} QUIET IMPORTED_TARGET GLOBAL ${module})
  if(NOT ${module}_FOUND)
    catamount_report_missing(${module} "${debian_package}")
  endif()
endmacro()

# Checks for a header of a library that has neither, or that is not linked.
function(catamount_find_header header debian_package)
  find_path(directory ${header} NO_CACHE)
  if(NOT directory)
    catamount_report_missing(${header} "${debian_package}")
  endif()
endfunction()
