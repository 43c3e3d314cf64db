catamount_find_package(fmt libfmt-dev)
catamount_find_module(libxxhash libxxhash-dev)
catamount_find_module(libutf8proc libutf8proc-dev)
catamount_find_header(fp16.h libfp16-dev)

catamount_layer(base PUBLIC fmt::fmt PRIVATE PkgConfig::libxxhash PkgConfig::libutf8proc)
