// libtiff, reading from memory.
#pragma once

#include <tiffio.h>

#include <array>
#include <cstdarg>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "base/shared_library.h"

namespace catamount {

struct TiffLibrary {
  SharedLibrary library{{"libtiff.so.6"}, "decoding TIFF needs the package libtiff6"};
  CATAMOUNT_IMPORT(TIFF, ClientOpenExt);
  CATAMOUNT_IMPORT(TIFF, Close);
  CATAMOUNT_IMPORT(TIFF, ComputeStrip);
  CATAMOUNT_IMPORT(TIFF, ComputeTile);
  CATAMOUNT_IMPORT(TIFF, GetField);
  CATAMOUNT_IMPORT(TIFF, IsTiled);
  CATAMOUNT_IMPORT(TIFF, OpenOptionsAlloc);
  CATAMOUNT_IMPORT(TIFF, OpenOptionsFree);
  CATAMOUNT_IMPORT(TIFF, OpenOptionsSetErrorHandlerExtR);
  CATAMOUNT_IMPORT(TIFF, OpenOptionsSetWarningHandlerExtR);
  CATAMOUNT_IMPORT(TIFF, ReadEncodedStrip);
  CATAMOUNT_IMPORT(TIFF, ReadEncodedTile);
  CATAMOUNT_IMPORT(TIFF, RGBAImageBegin);
  CATAMOUNT_IMPORT(TIFF, RGBAImageEnd);
  CATAMOUNT_IMPORT(TIFF, RGBAImageGet);
};

/// The first page of a TIFF file. libtiff's messages become InputErrors, and none is printed.
class TiffFile {
 public:
  /// `bytes` must outlive this.
  explicit TiffFile(std::span<const uint8_t> bytes);
  TiffFile(const TiffFile&) = delete;
  TiffFile& operator=(const TiffFile&) = delete;
  ~TiffFile() { api_->Close(tiff_); }

  /// `T` must be the type that libtiff documents for `tag`.
  template <class T>
  std::optional<T> FindField(uint32_t tag) const {
    T value{};
    return api_->GetField(tiff_, tag, &value) != 0 ? std::optional(value) : std::nullopt;
  }
  std::string_view GetXmp() const;
  bool HasPremultipliedAlpha() const;
  bool IsTiled() const { return api_->IsTiled(tiff_) != 0; }

  /// Fills `samples` from the tile or strip of `plane` that starts at (x, y).
  void ReadBlock(uint32_t x, uint32_t y, uint16_t plane, std::span<std::byte> samples);

  /// Converts the whole page to 8-bit RGBA, in its stored orientation.
  void ReadRgba(uint32_t* pixels);

 private:
  void CheckSuccess(bool succeeded) const;

  static tmsize_t OnRead(thandle_t handle, void* data, tmsize_t size);
  static toff_t OnSeek(thandle_t handle, toff_t offset, int whence);
  static int OnMap(thandle_t handle, void** data, toff_t* size);
  static int OnError(TIFF* tiff, void* handle, const char* module, const char* format,
                     va_list arguments);

  const TiffLibrary* api_;
  std::span<const uint8_t> bytes_;
  uint64_t offset_ = 0;
  std::array<char, 1024> message_{};  ///< TIFFRGBAImageBegin requires this size.
  TIFF* tiff_ = nullptr;
};

}  // namespace catamount
