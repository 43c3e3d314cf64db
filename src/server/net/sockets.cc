#include "server/net/sockets.h"

#include <netdb.h>

#include <array>
#include <memory>

namespace catamount::server {

FileDescriptor Listen(const std::string& host, int port) {
  const addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const int error = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found);
  Check<Error>(error == 0, "cannot listen on '{}': {}", host, gai_strerror(error));
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> address(found, freeaddrinfo);

  const std::string action = "listen on " + FormatAddress(address->ai_addr);
  FileDescriptor listener(socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0),
                          action);
  const int enabled = 1;
  CheckSystemCall(setsockopt(listener.get(), SOL_SOCKET, SO_REUSEADDR, &enabled, sizeof(enabled)),
                  action);
  CheckSystemCall(bind(listener.get(), address->ai_addr, address->ai_addrlen), action);
  CheckSystemCall(listen(listener.get(), SOMAXCONN), action);
  return listener;
}

std::string FormatAddress(const sockaddr* address) {
  const bool is_ipv6 = address->sa_family == AF_INET6;
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  getnameinfo(address, is_ipv6 ? sizeof(sockaddr_in6) : sizeof(sockaddr_in), host.data(),
              host.size(), port.data(), port.size(), NI_NUMERICHOST | NI_NUMERICSERV);
  return is_ipv6 ? fmt::format("[{}]:{}", host.data(), port.data())
                 : fmt::format("{}:{}", host.data(), port.data());
}

std::string GetLocalAddress(int socket) {
  sockaddr_storage storage{};
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof(storage);
  CheckSystemCall(getsockname(socket, address, &size), "find the socket's address");
  return FormatAddress(address);
}

}  // namespace catamount::server
