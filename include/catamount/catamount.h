// The whole C++ API. A program that only runs artifacts needs just "catamount/model.h".
#pragma once

#include "catamount/compile.h"    // IWYU pragma: export
#include "catamount/cores.h"      // IWYU pragma: export
#include "catamount/debug.h"      // IWYU pragma: export
#include "catamount/diagram.h"    // IWYU pragma: export
#include "catamount/error.h"      // IWYU pragma: export
#include "catamount/evaluate.h"   // IWYU pragma: export
#include "catamount/export.h"     // IWYU pragma: export
#include "catamount/image.h"      // IWYU pragma: export
#include "catamount/interrupt.h"  // IWYU pragma: export
#include "catamount/model.h"      // IWYU pragma: export
#include "catamount/operator.h"   // IWYU pragma: export
#include "catamount/profile.h"    // IWYU pragma: export
#include "catamount/progress.h"   // IWYU pragma: export
#include "catamount/resources.h"  // IWYU pragma: export
#include "catamount/tensor.h"     // IWYU pragma: export
#include "catamount/verify.h"     // IWYU pragma: export
