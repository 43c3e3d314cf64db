#pragma once

#include <stdexcept>

namespace catamount {

/// The base of every exception that Catamount throws. The message is one line that names the cause.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A file could not be opened, read or written.
class FileError : public Error {
 public:
  using Error::Error;
};

/// A model or an artifact is malformed, or uses something that Catamount does not support.
class ModelError : public Error {
 public:
  using Error::Error;
};

/// An input tensor, image or option is invalid, or does not match the model.
class InputError : public Error {
 public:
  using Error::Error;
};

}  // namespace catamount
