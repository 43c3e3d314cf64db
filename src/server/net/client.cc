#include "server/net/client.h"

#include <arpa/inet.h>

#include <new>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/check.h"
#include "base/text.h"
#include "server/net/libraries.h"

namespace catamount::server {
namespace {

constexpr size_t kMaxResponseBytes = size_t{1} << 30;
constexpr long kConnectTimeoutSeconds = 10;
constexpr long kResponseTimeoutSeconds = 300;
constexpr long kUploadBufferBytes = 512 << 10;

size_t AppendToResponse(char* data, size_t /*unit*/, size_t size, void* to) noexcept {
  std::string& body = *static_cast<std::string*>(to);
  if (body.size() + size > kMaxResponseBytes) return 0;
  body.append(data, size);
  return size;
}

/// Returns the host as libcurl parses it, in lower case, or "" for an invalid URL.
std::string GetUrlHost(const std::string& url) {
  const std::unique_ptr<CURLU, void (*)(CURLU*)> parsed(GetCurl().url(), GetCurl().url_cleanup);
  char* host = nullptr;
  if (GetCurl().url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0) != CURLUE_OK ||
      GetCurl().url_get(parsed.get(), CURLUPART_HOST, &host, 0) != CURLUE_OK) {
    return "";
  }
  const std::unique_ptr<char, void (*)(void*)> owned(host, GetCurl().free);
  return ToLowerCase(host);
}

}  // namespace

bool IsLoopbackUrl(const std::string& url) {
  const std::string host(Trim(GetUrlHost(url), "[]."));
  if (host == "localhost" || host.ends_with(".localhost")) return true;
  // Connecting to the unspecified address, which a server prints for --host 0.0.0.0, uses loopback.
  in6_addr address{};
  if (inet_pton(AF_INET6, host.c_str(), &address) != 1 &&
      inet_pton(AF_INET6, ("::ffff:" + host).c_str(), &address) != 1) {
    return false;
  }
  if (!IN6_IS_ADDR_V4MAPPED(&address)) {
    return IN6_IS_ADDR_LOOPBACK(&address) || IN6_IS_ADDR_UNSPECIFIED(&address);
  }
  const uint32_t ipv4 = ntohl(address.s6_addr32[3]);
  return ipv4 >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET || ipv4 == INADDR_ANY;
}

std::string ClientResponse::GetErrorMessage() const {
  if (status == 200) return {};
  if (status == 0) return body;
  const nlohmann::json json = nlohmann::json::parse(body, nullptr, /*allow_exceptions=*/false);
  const bool has_message = json.contains("error") && json["error"].is_string();
  return has_message ? fmt::format("{} (status {})", json["error"].get<std::string>(), status)
                     : fmt::format("the server responded with status {}", status);
}

Client::Client(const std::string& url, const std::string& token)
    : authorization_(token.empty() ? "" : "Authorization: Bearer " + token),
      headers_(nullptr, GetCurl().slist_free_all),
      mime_(nullptr, GetCurl().mime_free),
      handle_(GetCurl().easy_init(), GetCurl().easy_cleanup) {
  static_assert(sizeof(error_) >= CURL_ERROR_SIZE);
  Check<Error>(handle_ != nullptr, "cannot initialize libcurl");
  const auto set_option = [this](CURLoption option, auto value) {
    GetCurl().easy_setopt(handle_.get(), option, value);
  };
  set_option(CURLOPT_URL, url.c_str());
  // A proxy would see the token and the images, and could not reach this machine's loopback.
  if (IsLoopbackUrl(url)) set_option(CURLOPT_PROXY, "");
  set_option(CURLOPT_NOSIGNAL, 1L);
  set_option(CURLOPT_CONNECTTIMEOUT, kConnectTimeoutSeconds);
  set_option(CURLOPT_TIMEOUT, kResponseTimeoutSeconds);
  set_option(CURLOPT_UPLOAD_BUFFERSIZE, kUploadBufferBytes);
  set_option(CURLOPT_ERRORBUFFER, error_.data());
  set_option(CURLOPT_WRITEFUNCTION, &AppendToResponse);
  set_option(CURLOPT_WRITEDATA, &received_);
}

ClientResponse Client::Post(const Upload& upload) {
  return EndPost(GetCurl().easy_perform(BeginPost(upload)));
}

void* Client::BeginPost(const Upload& upload) {
  const CurlLibrary& curl = GetCurl();
  const std::string& image = upload.image;
  // An empty Expect header avoids the round trip for 100 Continue.
  headers_.reset(curl.slist_append(nullptr, "Expect:"));
  if (!authorization_.empty()) curl.slist_append(headers_.get(), authorization_.c_str());
  if (upload.is_multipart) {
    mime_.reset(curl.mime_init(handle_.get()));
    curl_mimepart* part = curl.mime_addpart(mime_.get());
    curl.mime_name(part, "image");
    curl.mime_filename(part, "image");
    if (curl.mime_data(part, image.data(), image.size()) != CURLE_OK) throw std::bad_alloc();
    curl.easy_setopt(handle_.get(), CURLOPT_MIMEPOST, mime_.get());
  } else {
    curl.slist_append(headers_.get(), "Content-Type: application/octet-stream");
    curl.easy_setopt(handle_.get(), CURLOPT_POSTFIELDSIZE_LARGE, curl_off_t{std::ssize(image)});
    curl.easy_setopt(handle_.get(), CURLOPT_POSTFIELDS, image.data());
  }
  curl.easy_setopt(handle_.get(), CURLOPT_HTTPHEADER, headers_.get());
  return handle_.get();
}

ClientResponse Client::EndPost(int code) {
  ClientResponse response = {.body = std::exchange(received_, {})};
  if (code != CURLE_OK) {
    return {.body = error_[0] != 0 ? error_.data()
                                   : GetCurl().easy_strerror(static_cast<CURLcode>(code))};
  }
  long status = 0;
  GetCurl().easy_getinfo(handle_.get(), CURLINFO_RESPONSE_CODE, &status);
  response.status = static_cast<int>(status);
  return response;
}

}  // namespace catamount::server
