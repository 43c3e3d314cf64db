// The table of supported operators.
#pragma once

#include <string>

#include "catamount/operator.h"
#include "formats/onnx/node_context.h"

namespace catamount::onnx {

/// `op` must be in the table. Scope itself lowers `If`, `Loop` and the model's functions.
Lowering GetLowering(std::string_view op);

bool IsSupported(const Model& model, const std::string& op);

/// If `needed` has an operator that is neither built in nor in `operators`, throws a ModelError
/// that lists all such operators in `all`, its subgraphs and the functions that it calls. A
/// subgraph that is never lowered may contain any operator.
void CheckSupported(const Model& model, const Operations& needed, Operations all,
                    const Operators& operators);

}  // namespace catamount::onnx
