#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

namespace catamount {

/// A shared library that is loaded with dlopen and never unloaded.
class SharedLibrary {
 public:
  /// Loads the first of `file_names` that exists. Otherwise throws an Error with `error_message`
  /// followed by the dlerror text.
  SharedLibrary(std::initializer_list<const char*> file_names, std::string_view error_message);

  /// Throws Error if the library has no function `name`.
  template <class Function>
  Function* GetFunction(const char* name) const {
    return reinterpret_cast<Function*>(GetSymbol(name));
  }

 private:
  void* GetSymbol(const char* name) const;

  void* handle_ = nullptr;
  std::string file_name_;
};

/// Declares a member `name` that points to the function `prefix##name` of the member `library`.
// NOLINTBEGIN(bugprone-macro-parentheses): it declares a member.
#define CATAMOUNT_IMPORT(prefix, name) \
  decltype(::prefix##name)* name = library.GetFunction<decltype(::prefix##name)>(#prefix #name)
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace catamount
