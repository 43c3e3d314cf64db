#pragma once

#include <unistd.h>

#include <cerrno>
#include <string_view>
#include <system_error>
#include <utility>

#include "base/check.h"

namespace catamount {

/// Returns `result` of a system call. If it is negative, throws an Error with errno's message.
template <class T>
T CheckSystemCall(T result, std::string_view action) {
  if (result < 0) Fail<Error>("cannot {}: {}", action, std::generic_category().message(errno));
  return result;
}

/// Owns an open file descriptor.
class FileDescriptor {
 public:
  /// Takes ownership of `number`, which may be -1 after a failed open.
  explicit FileDescriptor(int number) : number_(number) {}
  /// Throws for -1, as CheckSystemCall does.
  FileDescriptor(int number, std::string_view action) : number_(CheckSystemCall(number, action)) {}
  FileDescriptor(FileDescriptor&& other) noexcept : number_(other.Release()) {}
  FileDescriptor& operator=(FileDescriptor&&) = delete;
  ~FileDescriptor() {
    if (number_ >= 0) close(number_);
  }

  int get() const { return number_; }
  int Release() { return std::exchange(number_, -1); }

 private:
  int number_;
};

}  // namespace catamount
