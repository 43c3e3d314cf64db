#pragma once

#include "convert.h"

namespace catamount::python {

/// Converts `functions`, which maps each operator name to a (run, shapes) pair from
/// catamount._operators. The result holds references to them, and may be called, copied and
/// destroyed on any thread, without the GIL.
Operators ToOperators(const nb::dict& functions);

}  // namespace catamount::python
