// The sorted table in LevelDB's format that indexes a SavedModel's variables.
//
//     file    blocks, then a footer of 48 bytes: two handles, padding, a magic number
//     handle  a block's offset and size; the footer's second refers to the index block
//     block   entries, offsets into them, their count; then a compression byte and a checksum
//     entry   sizes of the shared key prefix, key suffix and value; the key suffix; the value
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace catamount::tensorflow {

/// Returns the CRC-32C of `bytes`, rotated and offset as LevelDB and TensorFlow store it.
uint32_t ComputeMaskedCrc(std::string_view bytes);

using Table = std::map<std::string, std::string_view>;

/// The values refer to `file`. Throws ModelError if it is corrupt.
Table ReadTable(std::string_view file);

}  // namespace catamount::tensorflow
