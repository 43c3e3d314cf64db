// NumPy's file format for one array.
#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "catamount/tensor.h"

namespace catamount::cli {

bool IsNpy(std::span<const std::byte> bytes);

/// Reads an array of either byte order, in C or Fortran order. Throws InputError.
Tensor ReadNpy(std::span<const std::byte> bytes);

/// Returns the contents of a .npy file for `tensor`.
std::string WriteNpy(const Tensor& tensor);

}  // namespace catamount::cli
