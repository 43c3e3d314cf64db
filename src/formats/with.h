// Partial application, which lets one function lower several operators.
#pragma once

#include "graph/builder.h"

namespace catamount {

/// Extracts the node context type, which differs by format, from a lowering's signature.
template <class Function>
struct LoweringContext;

template <class Context, class Argument>
struct LoweringContext<Value (*)(Context&, Builder&, Argument)> {
  using Type = Context;
};

/// `kLower` with its last argument bound to `kArgument`, for use in an operator table.
template <auto kLower, auto kArgument>
Value With(typename LoweringContext<decltype(kLower)>::Type& node, Builder& builder) {
  return kLower(node, builder, kArgument);
}

}  // namespace catamount
