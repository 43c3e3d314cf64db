#pragma once

#include "cli/result.h"

namespace catamount::cli {

/// Streams the results of `run` to standard output.
class ResultPrinter {
 public:
  /// With `headings`, the text format prints each input's name.
  ResultPrinter(ResultFormat format, bool headings) : format_(format), headings_(headings) {}

  /// Only the JSON formats include failed results.
  void Add(const Result& result);
  void Finish() const;

 private:
  ResultFormat format_;
  bool headings_;
  bool has_begun_ = false;
};

}  // namespace catamount::cli
