// The KServe v2 protocol's metadata documents. pipelines.h declares inference.
#pragma once

#include <string_view>

#include "scheduler/model_registry.h"
#include "server/json.h"

namespace catamount::server {

/// The only version of every model.
inline constexpr std::string_view kModelVersion = "1";

Json MakeServerMetadata();
Json MakeModelMetadata(const scheduler::ModelInfo& info);

}  // namespace catamount::server
