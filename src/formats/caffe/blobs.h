// Readers for Caffe's binary files: trained weights and mean images.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "catamount/tensor.h"

namespace catamount::caffe {

namespace schema {
class Blob;
}

Tensor ToTensor(const schema::Blob& blob);

/// Maps the name of each layer that has weights to its blobs.
using TrainedLayers = std::map<std::string, std::vector<Tensor>>;

TrainedLayers ReadCaffemodel(const std::filesystem::path& path);

/// Reads a .binaryproto file as float32 [channels, height, width].
Tensor ReadMeanImage(const std::filesystem::path& path);

}  // namespace catamount::caffe
