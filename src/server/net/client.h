// An HTTP client for /predict.
#pragma once

#include <array>
#include <memory>
#include <string>

struct curl_mime;
struct curl_slist;

namespace catamount::server {

/// Whether the host of `url` is localhost or a loopback address, in any notation. Resolves no name.
bool IsLoopbackUrl(const std::string& url);

struct Upload {
  std::string image;
  bool is_multipart = true;  ///< Sends it as the field "image" instead of as the whole body.
};

struct ClientResponse {
  /// Returns the server's error message, or else a generic one. Empty for status 200.
  std::string GetErrorMessage() const;

  int status = 0;  ///< 0 for a transport error, whose message is then in `body`.
  std::string body;
};

/// Sends sequential requests to one URL over a persistent connection.
class Client {
 public:
  /// An empty `token` disables authentication. Throws Error if libcurl is missing.
  Client(const std::string& url, const std::string& token);
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;

  ClientResponse Post(const Upload& upload);

  /// Post in two steps, for use with a curl multi handle. `upload` must outlive both calls.
  void* BeginPost(const Upload& upload);
  ClientResponse EndPost(int code);

 private:
  std::string authorization_;
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers_;
  std::unique_ptr<curl_mime, void (*)(curl_mime*)> mime_;
  std::unique_ptr<void, void (*)(void*)> handle_;
  std::array<char, 256> error_{};
  std::string received_;
};

}  // namespace catamount::server
