#include "image/codecs/tiff_file.h"

#include <algorithm>
#include <cstdio>
#include <memory>

#include "image/codecs/codec.h"

namespace catamount {

TiffFile::TiffFile(std::span<const uint8_t> bytes)
    : api_(&LoadCodec<TiffLibrary>()), bytes_(bytes) {
  const std::unique_ptr<TIFFOpenOptions, decltype(api_->OpenOptionsFree)> options(
      api_->OpenOptionsAlloc(), api_->OpenOptionsFree);
  api_->OpenOptionsSetErrorHandlerExtR(options.get(), OnError, this);
  const auto ignore_warning = [](TIFF*, void*, const char*, const char*, va_list) { return 1; };
  api_->OpenOptionsSetWarningHandlerExtR(options.get(), ignore_warning, nullptr);
  const auto write = [](thandle_t, void*, tmsize_t) -> tmsize_t { return -1; };
  const auto close = [](thandle_t) { return 0; };
  const auto get_size = [](thandle_t handle) -> toff_t {
    return static_cast<TiffFile*>(handle)->bytes_.size();
  };
  const auto unmap = [](thandle_t, void*, toff_t) {};
  tiff_ = api_->ClientOpenExt("TIFF", "r", this, OnRead, write, OnSeek, close, get_size, OnMap,
                              unmap, options.get());
  CheckSuccess(tiff_ != nullptr);
}

std::string_view TiffFile::GetXmp() const {
  uint32_t size = 0;
  const char* text = nullptr;
  api_->GetField(tiff_, TIFFTAG_XMLPACKET, &size, &text);
  return {text, size};
}

bool TiffFile::HasPremultipliedAlpha() const {
  uint16_t count = 0;
  const uint16_t* kinds = nullptr;
  api_->GetField(tiff_, TIFFTAG_EXTRASAMPLES, &count, &kinds);
  return count > 0 && kinds[0] == EXTRASAMPLE_ASSOCALPHA;
}

void TiffFile::ReadBlock(uint32_t x, uint32_t y, uint16_t plane, std::span<std::byte> samples) {
  const tmsize_t size = std::ssize(samples);
  const tmsize_t read_size =
      IsTiled() ? api_->ReadEncodedTile(tiff_, api_->ComputeTile(tiff_, x, y, 0, plane),
                                        samples.data(), size)
                : api_->ReadEncodedStrip(tiff_, api_->ComputeStrip(tiff_, y, plane), samples.data(),
                                         size);
  CheckSuccess(read_size == size);
}

void TiffFile::ReadRgba(uint32_t* pixels) {
  TIFFRGBAImage image{};
  CheckSuccess(api_->RGBAImageBegin(&image, tiff_, /*stop on error*/ 1, message_.data()) != 0);
  image.req_orientation = image.orientation;
  const bool succeeded = api_->RGBAImageGet(&image, pixels, image.width, image.height) != 0;
  api_->RGBAImageEnd(&image);
  CheckSuccess(succeeded);
}

void TiffFile::CheckSuccess(bool succeeded) const {
  Check<InputError>(succeeded, "the TIFF image is truncated, damaged or unsupported: {}",
                    message_.data());
}

tmsize_t TiffFile::OnRead(thandle_t handle, void* data, tmsize_t size) {
  auto& self = *static_cast<TiffFile*>(handle);
  const auto rest = self.bytes_.subspan(std::min<uint64_t>(self.offset_, self.bytes_.size()));
  size = std::min<tmsize_t>(size, std::ssize(rest));
  std::copy_n(rest.data(), size, static_cast<uint8_t*>(data));
  self.offset_ += size;
  return size;
}

toff_t TiffFile::OnSeek(thandle_t handle, toff_t offset, int whence) {
  auto& self = *static_cast<TiffFile*>(handle);
  if (whence == SEEK_CUR) offset += self.offset_;
  if (whence == SEEK_END) offset += self.bytes_.size();
  self.offset_ = offset;
  return offset;
}

int TiffFile::OnMap(thandle_t handle, void** data, toff_t* size) {
  const std::span<const uint8_t> bytes = static_cast<TiffFile*>(handle)->bytes_;
  *data = const_cast<uint8_t*>(bytes.data());  // libtiff does not write to a mapping.
  *size = bytes.size();
  return 1;
}

int TiffFile::OnError(TIFF* /*tiff*/, void* handle, const char* /*module*/, const char* format,
                      va_list arguments) {
  auto& message = static_cast<TiffFile*>(handle)->message_;
  std::vsnprintf(message.data(), message.size(), format, arguments);
  return 1;
}

}  // namespace catamount
