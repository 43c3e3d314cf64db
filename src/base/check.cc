#include "base/check.h"

#include <typeinfo>

namespace catamount {

std::string EscapeControlCharacters(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (byte < ' ' || byte == 0x7f) {
      escaped += fmt::format("\\x{:02x}", byte);
    } else {
      escaped += c;
    }
  }
  return escaped;
}

void RethrowWithContext(std::string_view context) {
  try {
    throw;
  } catch (const FileError& error) {
    Fail<FileError>("{}: {}", context, error.what());
  } catch (const ModelError& error) {
    Fail<ModelError>("{}: {}", context, error.what());
  } catch (const InputError& error) {
    Fail<InputError>("{}: {}", context, error.what());
  } catch (const Error& error) {
    if (typeid(error) != typeid(Error)) throw;  // Preserves an unknown subclass.
    Fail<Error>("{}: {}", context, error.what());
  }
}

}  // namespace catamount
