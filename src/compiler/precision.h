// Connects CompileOptions and the artifact to the quantization pass.
#pragma once

#include <memory>

#include "catamount/compile.h"
#include "cores/thread_pool.h"
#include "runtime/model_signature.h"

namespace catamount {

/// Throws InputError unless the precision, calibration and tolerance options are consistent.
void CheckPrecisionOptions(const CompileOptions& options);

/// Converts the graph of `artifact`, whose signature is given, to `options.precision`, and stores
/// the report. Throws FileError or InputError for missing or invalid calibration data.
void ApplyPrecision(const CompileOptions& options, const ModelSignature& signature,
                    std::shared_ptr<ThreadPool> thread_pool, Artifact& artifact);

}  // namespace catamount
