// Layer parameters for custom operators, read without a schema.
#pragma once

#include <string_view>
#include <vector>

#include "catamount/operator.h"

namespace catamount::caffe {

/// Returns the fields of each layer's "..._param" blocks. `text` must have passed ParsePrototxt. A
/// nested field has a name such as "weight_filler.type", and a repeated field becomes a list.
std::vector<LayerAttributes> ReadCustomAttributes(std::string_view text);

}  // namespace catamount::caffe
