// The scheduler pipelines of the two HTTP inference protocols.
#pragma once

#include <memory>

#include "scheduler/request.h"
#include "server/http.h"

namespace catamount::server {

/// Parses a request's body and serializes its response, so that the I/O thread does neither.
struct HttpPipeline : scheduler::Pipeline {
  Response response;  ///< Set by Postprocess.
};

// `request` must outlive the pipeline. Both functions throw InputError.

/// For /predict: images in, classes or raw outputs out.
std::shared_ptr<HttpPipeline> MakePredictPipeline(const Request& request, int64_t max_pixels);
/// For KServe v2 inference, with the binary tensor extension.
std::shared_ptr<HttpPipeline> MakeKServePipeline(const Request& request);

}  // namespace catamount::server
