catamount_find_module(libgif libgif-dev)
catamount_find_module(libhwy libhwy-dev)
catamount_find_module(libjpeg libjpeg-dev)
catamount_find_module(libpng libpng-dev)
catamount_find_module(libutf8proc libutf8proc-dev)
catamount_find_module(libwebp libwebp-dev)
catamount_find_module(libwebpdemux libwebp-dev)
catamount_find_module(zlib zlib1g-dev)
catamount_find_package(nlohmann_json nlohmann-json3-dev)
catamount_find_header(csv.h libcsv-dev)
catamount_find_header(stb/stb_image.h libstb-dev)
# These three are loaded on demand, so only their headers are used.
catamount_find_header(avif/avif.h libavif-dev)
catamount_find_header(libheif/heif.h libheif-dev)
catamount_find_header(tiffio.h libtiff-dev)

catamount_layer(image USES base
  PRIVATE PkgConfig::libgif PkgConfig::libhwy PkgConfig::libjpeg PkgConfig::libpng
          PkgConfig::libutf8proc PkgConfig::libwebp PkgConfig::libwebpdemux PkgConfig::zlib csv
          nlohmann_json::nlohmann_json)

# A fused multiply-add rounds differently from the frameworks that the presets reproduce.
target_compile_options(catamount_image PRIVATE -ffp-contract=off)
# These hold plain loops that are written for the vectoriser.
set_source_files_properties(opencv_resize.cc decoder.cc PROPERTIES COMPILE_OPTIONS -O3)
