#pragma once

#include <sys/socket.h>

#include <string>

#include "base/file_descriptor.h"

namespace catamount::server {

/// Returns a socket that listens on the first address of `host`. Throws Error.
FileDescriptor Listen(const std::string& host, int port);

/// Such as "127.0.0.1:5000" or "[::1]:5000".
std::string FormatAddress(const sockaddr* address);
std::string GetLocalAddress(int socket);

}  // namespace catamount::server
