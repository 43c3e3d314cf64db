#include "server/json.h"

#include <limits>

#include "harness.h"

namespace catamount::testing {
namespace {

template <class T>
std::string SerializeValues(std::initializer_list<T> values) {
  return server::SerializeJson(server::ValuesToJson(Tensor::Of<T>({std::ssize(values)}, values)));
}

TEST(Json, FloatsUseTheShortestRoundTripDigits) {
  EXPECT_EQ(SerializeValues({0.1F, 1 / 3.0F, 3e38F}), "[0.1,0.33333334,3e+38]");
  EXPECT_EQ(SerializeValues({0.1, 1 / 3.0, 1e300}), "[0.1,0.3333333333333333,1e+300]");
  using Limits = std::numeric_limits<float>;
  EXPECT_EQ(SerializeValues({Limits::infinity(), Limits::quiet_NaN()}), "[null,null]");
}

}  // namespace
}  // namespace catamount::testing
