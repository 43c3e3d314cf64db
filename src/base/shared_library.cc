#include "base/shared_library.h"

#include <dlfcn.h>

#include "base/check.h"

namespace catamount {

SharedLibrary::SharedLibrary(std::initializer_list<const char*> file_names,
                             std::string_view error_message) {
  std::string reason;
  for (const char* file_name : file_names) {
    file_name_ = file_name;
    handle_ = dlopen(file_name, RTLD_LAZY | RTLD_LOCAL);
    if (handle_ != nullptr) return;
    if (reason.empty()) reason = dlerror();
  }
  Fail<Error>("{} ({})", error_message, reason);
}

void* SharedLibrary::GetSymbol(const char* name) const {
  void* symbol = dlsym(handle_, name);
  Check<Error>(symbol != nullptr, "{} is too old: it has no {}", file_name_, name);
  return symbol;
}

}  // namespace catamount
